#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _gateway
short_description: Internal. Make a host the lab's endpoint
description: Not for use outside this collection. The action plugin fills in the options.
author: The gpulab.llm maintainers
options:
  files:
    description: The texts of nginx's files, by name.
    type: dict
    required: true
  secrets:
    description: Likewise, those that hold keys.
    type: dict
    required: true
  unit:
    description: The unit's text.
    type: str
    required: true
  account:
    description: Handles the requests.
    type: str
    required: true
"""

import os

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._gateway import Gateway, GatewayError


def main() -> None:
    module = AnsibleModule(
        {
            "files": {"type": "dict", "required": True},
            "secrets": {"type": "dict", "required": True, "no_log": True},
            "unit": {"type": "str", "required": True},
            "account": {"type": "str", "required": True},
        },
        supports_check_mode=True,
    )
    os.umask(0o022)
    if not os.path.isdir("/run/systemd/system"):
        module.fail_json("This host cannot be the gateway: systemd is not its init.")
    gateway = Gateway(**module.params)
    try:
        changed = not gateway.is_current()
        if changed and not module.check_mode:
            gateway.converge()
    except (GatewayError, OSError) as error:
        module.fail_json(str(error))
    module.exit_json(changed=changed, diff={"before": gateway.before, "after": module.params["files"]["nginx.conf"]})


if __name__ == "__main__":
    main()
