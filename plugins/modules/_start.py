#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _start
short_description: Internal. Start units, or see how their starts stand
description: Not for use outside this collection.
author: The gpulab.llm maintainers
options:
  units:
    description: Their names.
    type: list
    elements: str
    required: true
  began:
    description: When they were started, as this module has returned it. Without it, they are started.
    type: float
"""

import subprocess

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._apply.starts import begin, watch


def main() -> None:
    module = AnsibleModule({"units": {"type": "list", "elements": "str", "required": True}, "began": {"type": "float"}})
    units, began = module.params["units"], module.params["began"]
    if began is not None:
        module.exit_json(changed=False, units=watch(units, began, seconds=8))
    try:
        module.exit_json(changed=True, began=begin(units))
    except subprocess.CalledProcessError as error:
        module.fail_json(f"systemd did not start the units: {error.stderr.strip()}")


if __name__ == "__main__":
    main()
