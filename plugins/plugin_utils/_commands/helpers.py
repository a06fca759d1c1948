"""Our units and files beside the models' own."""

from __future__ import annotations

from collections.abc import Mapping

from ...module_utils._addresses import with_port
from ...module_utils._escaping import unit_word
from ...module_utils._paths import METRICS_UNIT, POWER_UNIT, PYTHON, TARGET, UNIT_HEADER, front_name
from .._hosts.host import Host
from .._wishes.settings import Settings
from .engine import Launch
from .units import PROXY_SANDBOX, address_filter, allowed_clients, mount_order, unit_text


def target_unit() -> str:
    # Without default dependencies, or boot would wait for every model to load.
    unit = ["Description=Language models", "DefaultDependencies=no"]
    return unit_text(Unit=unit, Install=["WantedBy=multi-user.target"])


def cards_unit(runtime: str, user: str, host: Host) -> str:
    unit = ["Description=Device nodes and links for the language models' cards", "StartLimitIntervalSec=0"]
    unit += [f"After=nvidia-persistenced.service {POWER_UNIT}", *mount_order(host, runtime)]
    return unit_text(Unit=unit, Service=["Type=oneshot", f"ExecStart={PYTHON} -I {runtime} cards {user}"])


def power_units(runtime: str, watts: Mapping[str, int], host: Host) -> dict[str, str]:
    unit = ["Description=Power limits of the language models' cards", "StartLimitIntervalSec=0"]
    unit += ["After=nvidia-persistenced.service", *mount_order(host, runtime)]
    limits = [unit_word(f"{uuid}={limit}", "command") for uuid, limit in sorted(watts.items())]
    command = " ".join([f"{PYTHON} -I {runtime} power", *limits])
    service = ["Type=oneshot", "RemainAfterExit=yes", f"ExecStart={command}", f"ExecStop={command} --reset"]
    service += ["Restart=on-failure", "RestartSec=30"]  # the driver may come late
    return {POWER_UNIT: unit_text(Unit=unit, Service=service, Install=["WantedBy=multi-user.target"])} if watts else {}


def metrics_units(runtime: str, folder: str | None) -> dict[str, str]:
    if not folder:
        return {}
    unit, target = ["Description=The language models' figures for node_exporter"], f"{folder}/gpulab.prom"
    service = ["Type=oneshot", f"ExecStart={PYTHON} -I {runtime} cli metrics --to {unit_word(target, 'command')}"]
    service += ["LogLevelMax=notice", "ProtectSystem=strict", f"ReadWritePaths={unit_word(folder, 'path')}"]
    timer = ["OnActiveSec=0", "OnUnitActiveSec=60", "AccuracySec=5"]
    return {
        f"{METRICS_UNIT}.service": unit_text(Unit=unit, Service=service),
        f"{METRICS_UNIT}.timer": unit_text(Unit=unit, Timer=timer, Install=["WantedBy=multi-user.target"]),
    }


def front_units(model_unit: str, launch: Launch, settings: Settings) -> dict[str, str]:
    """An address filter covers a whole unit. So that the head's may admit only its nodes, clients get another."""
    if not launch.node or launch.node.rank:
        return {}
    name = front_name(model_unit)
    unit = [f"Description=The clients' port of {model_unit}", f"PartOf={TARGET}"]
    socket = [
        f"ListenStream={with_port(launch.address, launch.port)}",
        "FreeBind=yes",
        "NoDelay=yes",
        *address_filter(allowed_clients(launch, settings)),
    ]
    service = [
        f"ExecStart=/lib/systemd/systemd-socket-proxyd --connections-max=4096 127.0.0.1:{launch.node.engine_port}"
    ]
    service += [f"User={settings.user}", "LimitNOFILE=65536", *PROXY_SANDBOX]
    return {
        f"{name}.service": unit_text(Unit=[*unit, f"Requires={name}.socket"], Service=service),
        f"{name}.socket": unit_text(Unit=unit, Socket=socket, Install=[f"WantedBy={TARGET}"]),
    }


def command_script(runtime: str) -> str:
    return f'#!/bin/sh\n{UNIT_HEADER}\nexec {PYTHON} -I {runtime} cli "$@"\n'
