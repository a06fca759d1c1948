"""What a run asks of a host about its gateway and its agent."""

from __future__ import annotations

import contextlib
import os
import socket
from pathlib import Path
from typing import Any, Mapping, Sequence

from .._contract.locks import Locked, host_lock
from .._contract.paths import COMMAND, UNIT_HEADER
from .._contract.services import ServiceSpec, StoredHost
from .._system import systemd
from .._system.files import read_text, write_whole
from .control import ServiceError, ask
from .deployment import Deployment


def deploy(
    spec: ServiceSpec,
    check_mode: bool,
    command: str | None = None,
    current: Mapping[str, Sequence[str]] | None = None,
    must_reach: Sequence[StoredHost] = (),
) -> dict[str, Any]:
    """The rest is for a gateway: the text of `gpulab`, and by host the models that are as the inventory says."""
    os.umask(0o022)
    if not systemd.is_init():
        return {"failed": True, "msg": f"This host cannot run the {spec['name']}: systemd is not its init."}
    found, status = read_text(Path(COMMAND)), None
    is_new = bool(command) and found != command and (UNIT_HEADER in found or not os.path.lexists(COMMAND))
    try:
        with contextlib.nullcontext() if check_mode else host_lock(spec["name"]):
            deployment = Deployment(spec)
            changed = not deployment.is_current()
            if not check_mode:
                for host in must_reach:
                    _check_way_to(host)
                if command and is_new:
                    write_whole(Path(COMMAND), command, 0o755)
                if changed:
                    deployment.carry_out()
                status = None if current is None else ask("gateway", "status", current=current)
    except (Locked, ServiceError, OSError) as error:
        return {"failed": True, "msg": str(error), "locked": isinstance(error, Locked)}
    return {"changed": changed or is_new, "status": status}


def _check_way_to(host: StoredHost) -> None:
    address, _, port = host["address"].rpartition(":")
    try:
        socket.create_connection((address.strip("[]"), int(port)), timeout=10).close()
    except OSError as error:
        raise ServiceError(
            f"The gateway stays as it is, as it would lose the models on {host['name']}: {host['address']} cannot be "
            f"reached ({error.strerror or error}). Open that port to the gateway, and run again."
        ) from None
