#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _call
short_description: Internal. Call one of our functions on a host that lacks this version of our code
description: Not for use outside this collection.
author: The gpulab.llm maintainers
options:
  call:
    description: As JSON, since it may hold secrets, and keys that Ansible's own encoding treats specially.
    type: str
    required: true
"""

import json

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._entry.calls import call

if __name__ == "__main__":
    module = AnsibleModule({"call": {"type": "str", "required": True, "no_log": True}}, supports_check_mode=True)
    module.exit_json(**call(**json.loads(module.params["call"])))
