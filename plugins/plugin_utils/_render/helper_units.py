"""Our units and files beside the models' own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...module_utils._contract.paths import LENDING_UNIT, METRICS_UNIT, POWER_UNIT, proxy_name, socket_name, with_port
from .._config.settings import Settings
from .._engines.base.launch import Launch
from .._types.host import Host
from .._types.places import Places
from .address_filter import allowed_clients
from .model_unit import mount_units
from .templates import render_template


def target_unit() -> str:
    return render_template("llm.target.j2")


def cards_unit(places: Places, host: Host) -> str:
    return render_template("gpulab-cards.service.j2", places=places, mounts=mount_units(host, places.runtime))


def power_units(places: Places, watts: Mapping[str, int], host: Host) -> dict[str, str]:
    if not watts:
        return {}
    limits, mounts = [f"{uuid}={limit}" for uuid, limit in sorted(watts.items())], mount_units(host, places.runtime)
    return {POWER_UNIT: render_template(f"{POWER_UNIT}.j2", places=places, limits=limits, mounts=mounts)}


def lending_unit(places: Places, cards: Sequence[str], groups: Sequence[str], longest: int, host: Host) -> str:
    options = [*(f"--card={uuid}" for uuid in cards), *(f"--group={name}" for name in groups), f"--longest={longest}"]
    return render_template(
        f"{LENDING_UNIT}.j2", places=places, options=options, mounts=mount_units(host, places.runtime)
    )


def metrics_units(places: Places, folder: str | None) -> dict[str, str]:
    names = [f"{METRICS_UNIT}.service", f"{METRICS_UNIT}.timer"] if folder else []
    values = {"places": places, "folder": folder, "file": f"{folder}/gpulab.prom"}
    return {name: render_template(f"{name}.j2", **values) for name in names}


def proxy_units(model_unit: str, launch: Launch, settings: Settings) -> dict[str, str]:
    """Those that take a model's clients, where its engine does not."""
    if launch.on_demand:
        listen, allowed = with_port(launch.address, launch.port), allowed_clients(launch, settings)
        text = render_template("model.socket.j2", model_unit=model_unit, listen=listen, allowed=allowed)
        return {socket_name(model_unit): text}
    # An address filter covers a whole unit. So that the head's may admit only its nodes, clients get another.
    if not launch.node or launch.node.rank:
        return {}
    name = proxy_name(model_unit)
    values: dict[str, object] = {
        "model_unit": model_unit,
        "proxy": name,
        "user": settings.user,
        "engine_port": launch.node.engine_port,
    }
    values |= {"listen": with_port(launch.address, launch.port), "allowed": allowed_clients(launch, settings)}
    return {f"{name}.{kind}": render_template(f"proxy.{kind}.j2", **values) for kind in ("service", "socket")}


def starts_at_boot(helper: str) -> bool:
    """Our other services are started by their timer or socket."""
    return helper in (POWER_UNIT, LENDING_UNIT) or not helper.endswith(".service")


def command_script(places: Places) -> str:
    return render_template("gpulab.sh.j2", places=places)
