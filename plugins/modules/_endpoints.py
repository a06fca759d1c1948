#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _endpoints
short_description: Internal. Where a host's models answer, and whom it forwards to as a gateway
description: Not for use outside this collection. Its result holds keys.
author: The gpulab.llm maintainers
"""

import platform
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._contract.backends import BACKENDS_FILE
from ..module_utils._contract.files import read_fields, read_text
from ..module_utils._contract.machine import machine_identity
from ..module_utils._contract.paths import (
    GATEWAY_FOLDER,
    GATEWAY_UNIT,
    KEY_VARIABLE,
    KEYS,
    STATUS_KEY,
    STATUS_UNIT,
    unit_name,
)
from ..module_utils._contract.recovery import on_disk
from ..module_utils._contract.state_file import is_enabled
from ..module_utils._contract.survey import Endpoint
from ..module_utils._contract.unit_files import launch_in, settings_named
from ..module_utils._contract.users import TABLE_FILE, users_in
from ..module_utils._engines import ENGINES_ON_HOST
from ..module_utils._survey import deployed, system
from ..module_utils._survey.network import addresses


def main() -> None:
    module = AnsibleModule({}, supports_check_mode=True)
    (state, unreadable, _), units = deployed.state_and_units()
    models: dict[str, Endpoint] = {}
    for name, saved in on_disk(state, units, platform.node()).items():
        info, unit = saved.info, unit_name(name)
        if info and info.url and (is_enabled(unit, units) or info.started):
            # The key that it runs with, which the inventory may be ahead of.
            key = read_fields(Path(KEYS, unit), "=").get(KEY_VARIABLE) if info.keyed else None
            launch, engine = (
                launch_in(units[unit]["text"]) if unit in units else None,
                ENGINES_ON_HOST.get(saved.engine),
            )
            models[name] = {
                "url": info.url,
                "listen": info.listen,
                "names": info.names,
                "key": key,
                "on_demand": info.on_demand,
                "task": launch.option("probe") if launch else None,
                "context": (saved.placement.context or None) if saved.placement else None,
                "streams_counts": bool(engine and engine.streams_counts),
                "features": deployed.features(units.get(unit)),
            }
    socket = units.get(f"{STATUS_UNIT}.socket")
    listen = settings_named(socket["text"], "ListenStream") if socket and socket["ours"] else []
    module.exit_json(
        status={"listen": listen[0], "key": read_text(Path(STATUS_KEY)).strip()} if listen else None,
        changed=False,
        models=models,
        fault=unreadable and str(unreadable),
        addresses=list(addresses()),
        js_module=system.distribution().js_module,
        is_gateway=GATEWAY_UNIT in units,
        machine=machine_identity(),
        users=list(users_in(read_text(Path(GATEWAY_FOLDER, TABLE_FILE)))),
        forwarded=read_text(Path(GATEWAY_FOLDER, BACKENDS_FILE)),
    )


if __name__ == "__main__":
    main()
