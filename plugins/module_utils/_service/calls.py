"""What a run asks of a host about its gateway and its agent."""

from __future__ import annotations

import contextlib
import os
import socket
from pathlib import Path
from typing import Any, Mapping, Sequence

from .._contract.locks import host_lock
from .._contract.machine import machine_identity
from .._contract.paths import COMMAND, UNIT_HEADER
from .._contract.services import Code, ServiceSpec, StoredHost, folder_of, trusted_file
from .._survey.network import outward_addresses
from .._survey.services import describe_agent
from .._system import systemd
from .._system.files import read_text, write_whole
from .certificates import has_key_pair, make_key_pair
from .control import ServiceError, ask
from .deployment import Deployment
from .facts import describe_gateway


def deploy(
    spec: ServiceSpec,
    check_mode: bool,
    command: str | None = None,
    current: Mapping[str, Sequence[str]] | None = None,
    must_reach: Sequence[StoredHost] = (),
) -> dict[str, Any]:
    """The rest is for a gateway: the text of `gpulab`, and by host the models that are as the inventory says."""
    if not systemd.is_init():
        raise ServiceError(f"This host cannot run the {spec['name']}: systemd is not its init.")
    found, status = read_text(Path(COMMAND)), None
    is_new = bool(command) and found != command and (UNIT_HEADER in found or not os.path.lexists(COMMAND))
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
    return {"changed": changed or is_new, "status": status}


def gateway_facts(code: Code, users: Sequence[dict[str, Any]], alerts: str) -> dict[str, Any]:
    return {"gateway": describe_gateway(code, users, alerts)}


def gateway_key(code: Code, check_mode: bool) -> dict[str, Any]:
    """It makes its key pair if it has none, with the OpenSSL of our own Python."""
    folder, openssl = Path(folder_of("gateway")), f"{code['python']}/bin/openssl"
    changed = os.path.exists(openssl) and not has_key_pair(folder)
    if changed and not check_mode:
        with host_lock("gateway"):
            make_key_pair(folder, openssl)
    return {**describe_gateway(code, [], ""), "users": None, "changed": changed}


def trust(gateway: str, certificate: str, check_mode: bool) -> dict[str, Any]:
    """`certificate` is empty for a gateway that has none yet."""
    agent = describe_agent()
    spec: ServiceSpec = {"name": "agent", "files": {trusted_file(gateway): certificate}, "code": None}
    return {"agent": agent, "changed": bool(agent["port"] and certificate and deploy(spec, check_mode)["changed"])}


def addresses() -> dict[str, Any]:
    return {"addresses": outward_addresses(), "machine": machine_identity()}


def _check_way_to(host: StoredHost) -> None:
    address, _, port = host["address"].rpartition(":")
    try:
        socket.create_connection((address.strip("[]"), int(port)), timeout=10).close()
    except OSError as error:
        raise ServiceError(
            f"The gateway stays as it is, as it would lose the models on {host['name']}: {host['address']} cannot be "
            f"reached ({error.strerror or error}). Open that port to the gateway, and run again."
        ) from None
