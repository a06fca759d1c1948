#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _start
short_description: Internal. See how the starts of units stand
description: Not for use outside this collection.
author: The gpulab.llm maintainers
options:
  units:
    description: By unit, the id of the run that is being watched, or an empty string.
    type: dict
    required: true
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._starting import watch


def main() -> None:
    module = AnsibleModule({"units": {"type": "dict", "required": True}})
    module.exit_json(changed=False, units=watch(module.params["units"], seconds=8))


if __name__ == "__main__":
    main()
