"""What a host lacks of its agent."""

from __future__ import annotations

from ...module_utils._contract.services import SETTINGS_FILE, ServiceSpec, needs_restart, unit_of
from .._types.host import Host


def agent_change(spec: ServiceSpec, host: Host) -> str | None:
    """In the words of the plan."""
    code, found, unit = spec["code"], host.services.get("agent"), host.units.get(unit_of("agent"))
    if not (code and found and unit and unit.enabled and unit.state == "running"):
        return "start the agent, through which the gateway reaches the models"
    texts = {name: one.text for name, one in host.units.items() if name in code["units"]}
    wanted = code["python"], code["runtime"], spec["files"][SETTINGS_FILE], True
    is_current = (found["python"], found["runtime"], found["settings"], found["is_loaded"]) == wanted
    if needs_restart(texts, code["units"]):
        return "restart the agent, so that the gateway lacks this host's models until the end of the run"
    return None if is_current and texts == code["units"] else "bring the agent up to date"
