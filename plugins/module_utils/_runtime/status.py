"""What the launcher tells systemd and the journal."""

from __future__ import annotations

import os
import socket

from .._contract.events import PREFIX
from .._escaping import printable

_SPARE_SECONDS = 60


class StartFailed(Exception):
    pass


def notify(name: str, value: object) -> None:
    message = f"{name}={printable(str(value))}"  # after a line break, a process's name could say READY=1
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)


def report(status: str, prefix: str = PREFIX) -> None:
    status = printable(" ".join(status.split()))
    print(prefix + status, flush=True)
    notify("STATUS", status)


def allow(seconds: float) -> None:
    """The launcher keeps the time itself. systemd's limit is only for a launcher that hangs."""
    notify("EXTEND_TIMEOUT_USEC", int(seconds + _SPARE_SECONDS) * 1_000_000)
