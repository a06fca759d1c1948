"""What the launcher tells systemd and the journal."""

from __future__ import annotations

from .._contract.events import PREFIX
from .._system.escaping import printable
from .._system.systemd import notify

_SPARE_SECONDS = 60


class StartFailed(Exception):
    pass


def report(status: str, prefix: str = PREFIX) -> None:
    status = printable(" ".join(status.split()))
    print(prefix + status, flush=True)
    notify("STATUS", status)


def allow(seconds: float) -> None:
    """The launcher keeps the time itself. systemd's limit is only for a launcher that hangs."""
    notify("EXTEND_TIMEOUT_USEC", int(seconds + _SPARE_SECONDS) * 1_000_000)
