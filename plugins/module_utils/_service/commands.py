"""What the units of the gateway and the agent run."""

from __future__ import annotations

import sys
from pathlib import Path

from .._contract.services import Name, control_socket, folder_of
from .control import ServiceError, ask
from .supervisor import Supervisor


def run_command(command: str, name: Name) -> int:
    folder = Path(folder_of(name))
    if command == "supervise":
        return Supervisor(name, folder, Path(control_socket(name))).run()
    from .certificates import copy_for_clients  # late, as the supervisor needs no TLS

    try:
        copy_for_clients(folder)
        if command == "reload":
            ask(name, "load")
    except ServiceError as error:
        print(f"The {name} keeps what it had, as {error}.", file=sys.stderr)
        return 1
    return 0
