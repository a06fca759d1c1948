"""Asking a running gateway or agent, through its supervisor. That takes root."""

from __future__ import annotations

import json
import socket
from typing import Any

from .._contract.services import Name, control_socket
from .._system.errors import HostError

ANSWER_SECONDS = 60


class ServiceError(HostError):
    pass


def exchange(channel: socket.socket, question: object) -> dict[str, Any]:
    """A line of JSON each way."""
    channel.sendall(json.dumps(question).encode() + b"\n")
    return read_line(channel)


def read_line(channel: socket.socket) -> dict[str, Any]:
    with channel.makefile("rb") as reader:
        if not (line := reader.readline()):
            raise ConnectionError("it has ended")
    return dict(json.loads(line))


def ask(name: Name, what: str, **details: object) -> dict[str, Any]:
    with socket.socket(socket.AF_UNIX) as channel:
        channel.settimeout(2 * ANSWER_SECONDS)
        try:
            channel.connect(control_socket(name))
            answer = exchange(channel, {"ask": what, **details})
        except OSError as error:
            raise ServiceError(f"it does not answer: {error.strerror or error}") from None
    if "error" in answer:
        raise ServiceError(answer["error"])
    return answer
