"""Addresses as URLs, sockets and nginx write them."""

from __future__ import annotations


def with_port(address: str, port: int | None) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
