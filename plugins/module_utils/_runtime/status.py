"""What the launcher tells systemd and the journal."""

from __future__ import annotations

import os
import socket

FAILURE_PREFIX = "gpulab: failed: "
WAITING = "Waiting to start: "  # begins the status of a unit that cannot start for now
PAUSING = f"{WAITING}a pause of "
_SPARE_SECONDS = 60


class StartFailed(Exception):
    pass


def notify(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(message.encode(errors="replace"), "\0" + address[1:] if address[0] == "@" else address)


def report(status: str, prefix: str = "gpulab: ") -> None:
    status = " ".join(status.split())
    print(prefix + status, flush=True)
    notify(f"STATUS={status}")


def allow(seconds: float) -> None:
    """The launcher keeps the time itself. systemd's limit is only for a launcher that hangs."""
    notify(f"EXTEND_TIMEOUT_USEC={int(seconds + _SPARE_SECONDS) * 1_000_000}")
