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

from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._files import read_fields, read_json
from ..module_utils._paths import GATEWAY_FOLDER, KEY_VARIABLE, KEYS, STATE_FILE, unit_name
from ..module_utils._survey.network import addresses

_TOLD = ("started", "url", "listen", "names", "keyed")


def main() -> None:
    module = AnsibleModule({}, supports_check_mode=True)
    held = read_json(Path(STATE_FILE)).get("models", {})
    models = {name: {key: entry["about"][key] for key in _TOLD} for name, entry in held.items() if entry["about"]}
    for name, model in models.items():  # the one that it runs with, which the inventory may be ahead of
        model["key"] = read_fields(Path(KEYS, unit_name(name)), "=").get(KEY_VARIABLE) if model.pop("keyed") else None
    forwarded = read_json(Path(GATEWAY_FOLDER, "backends.json")).get("backends", [])
    module.exit_json(changed=False, models=models, addresses=addresses(), forwarded=forwarded)


if __name__ == "__main__":
    main()
