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
  wanted:
    description: The code and the users that it is to have, as JSON.
    type: str
    required: true
"""

import json

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._survey.services import describe_gateway


def main() -> None:
    module = AnsibleModule({"wanted": {"type": "str", "required": True, "no_log": True}}, supports_check_mode=True)
    module.exit_json(changed=False, gateway=describe_gateway(**json.loads(module.params["wanted"])))


if __name__ == "__main__":
    main()
