"""`media_domains`: the hosts from which an engine may fetch a picture or a sound."""

from __future__ import annotations

import contextlib
import ipaddress
import re

from .._types import parsers
from .._types.problems import BadInput


def parse_media_domains(key: str, value: object) -> tuple[str, ...]:
    if value is None or value is False or str(value).strip().lower() == "none":
        return ()
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise _no_host(key)
    words = [word for text in parsers.texts(key, items) for word in text.replace(",", " ").split()]
    return tuple(dict.fromkeys(_host(key, word) for word in words))


def _host(key: str, typed: str) -> str:
    host = re.sub(r"^https?://|/$", "", typed.lower())
    with contextlib.suppress(ValueError):
        return str(ipaddress.ip_address(host.strip("[]").replace("%", "/")))  # a zone makes it none
    if not re.fullmatch(r"\w[\w-]*(\.[\w-]+)*", host, re.ASCII):
        raise _no_host(key)
    return host


def _no_host(key: str) -> BadInput:
    """Without the value, as a URL may hold a password."""
    return BadInput(f"`{key}` takes whole names of hosts, as in images.example.org, with no `*`, port or path.")
