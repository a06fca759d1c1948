#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _gateway_plan
short_description: Internal. What a run would change at a gateway
description: Not for use outside this collection. The action plugin fills in the option, and prints the result.
author: The gpulab.llm maintainers
options:
  table:
    description: The text of the table with the users that it is to have.
    type: str
    required: true
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._survey.gateway import describe


def main() -> None:
    module = AnsibleModule({"table": {"type": "str", "required": True, "no_log": True}}, supports_check_mode=True)
    module.exit_json(changed=False, gateway=describe(module.params["table"]))


if __name__ == "__main__":
    main()
