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

from ..module_utils import _backends, _state
from ..module_utils._files import read_fields, read_text
from ..module_utils._paths import GATEWAY_UNIT, KEY_VARIABLE, KEYS, STATE_FILE, unit_name
from ..module_utils._survey import deployed
from ..module_utils._survey.network import addresses


def main() -> None:
    module = AnsibleModule({}, supports_check_mode=True)
    units, models = deployed.units(), {}
    loaded = _state.load(read_text(Path(STATE_FILE)), units, platform.node())
    for name, held in _state.on_disk(loaded.state, units, platform.node()).items():
        about, unit = held["about"], unit_name(name)
        if about and about["url"] and (units[unit]["enabled"] or about["started"]):
            # The key that it runs with, which the inventory may be ahead of.
            key = read_fields(Path(KEYS, unit), "=").get(KEY_VARIABLE) if about["keyed"] else None
            models[name] = {"url": about["url"], "listen": about["listen"], "names": about["names"], "key": key}
    fault = loaded.complaint if loaded.fault else None
    as_gateway = {"is_gateway": GATEWAY_UNIT in units, "forwarded": _backends.stored()}
    module.exit_json(changed=False, models=models, fault=fault, addresses=addresses(), **as_gateway)


if __name__ == "__main__":
    main()
