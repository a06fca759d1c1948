"""The host's TCP sockets."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from .files import read_text

LISTEN = "0A"
OPEN = ("01", "03")  # established, or about to be


class TcpSocket(NamedTuple):
    port: int
    peer_port: int
    state: str
    inode: int
    on_every_address: bool
    uid: int


def tcp_sockets() -> list[TcpSocket]:
    rows = [line.split() for table in ("tcp", "tcp6") for line in read_text(Path("/proc/net", table)).splitlines()[1:]]
    return [
        TcpSocket(
            int(row[1][-4:], 16), int(row[2][-4:], 16), row[3], int(row[9]), not int(row[1][:-5], 16), int(row[7])
        )
        for row in rows
    ]
