#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _certificates
short_description: Internal. Hand a gateway's certificate to a host's agent, and get the agent's
description: Not for use outside this collection.
author: The gpulab.llm maintainers
options:
  gateway:
    description: Its name in the inventory.
    type: str
    required: true
  certificate:
    description: It is empty for a gateway that has none yet.
    type: str
    required: true
"""

import time

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._contract.services import trusted_file
from ..module_utils._service.calls import deploy
from ..module_utils._survey.services import describe_agent


def main() -> None:
    required = {"type": "str", "required": True}
    module = AnsibleModule({"gateway": required, "certificate": required}, supports_check_mode=True)
    agent, certificate, result = describe_agent(), module.params["certificate"], {"changed": False}
    deadline = time.monotonic() + 60  # no action asks again
    while agent["port"] and certificate:
        files = {trusted_file(module.params["gateway"]): certificate}
        result = deploy({"name": "agent", "files": files, "code": None}, module.check_mode)
        if not result.get("locked") or time.monotonic() > deadline:
            break
    module.exit_json(**result, agent=None if result.get("failed") else agent)


if __name__ == "__main__":
    main()
