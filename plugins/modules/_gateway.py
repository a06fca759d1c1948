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
  units:
    description: The texts of the units, by name.
    type: dict
    required: true
  account:
    description: Handles the requests.
    type: str
    required: true
  command:
    description: The text of C(gpulab).
    type: str
    required: true
  runtime:
    description: The link to the code that C(gpulab) runs. The result tells which version it leads to.
    type: str
    required: true
"""

import contextlib
import os
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import _systemd
from ..module_utils._contract.files import read_text, write_whole
from ..module_utils._contract.locks import Locked, host_lock
from ..module_utils._contract.paths import COMMAND, UNIT_HEADER
from ..module_utils._gateway import Gateway, GatewayError
from ..module_utils._restarts import expect_none
from ..module_utils._survey import system
from ..module_utils._survey.deployed import runtime_version


def main() -> None:
    module = AnsibleModule(
        {
            "files": {"type": "dict", "required": True},
            "secrets": {"type": "dict", "required": True, "no_log": True},
            "units": {"type": "dict", "required": True},
            "account": {"type": "str", "required": True},
            "command": {"type": "str", "required": True},
            "runtime": {"type": "str", "required": True},
        },
        supports_check_mode=True,
    )
    os.umask(0o022)
    if not _systemd.is_init():
        module.fail_json("This host cannot be the gateway: systemd is not its init.")
    if obstacle := system.why_no_gateway():
        module.fail_json(obstacle)
    params = module.params
    found = read_text(Path(COMMAND))
    new_command = found != params["command"] and (UNIT_HEADER in found or not os.path.lexists(COMMAND))
    try:
        # Several hosts of a failed rollout may come here at once.
        with contextlib.nullcontext() if module.check_mode else host_lock("gateway"):
            gateway = Gateway(params["files"], params["secrets"], params["units"], params["account"])
            changed = not gateway.is_current()
            if changed and not module.check_mode:
                gateway.converge()
            if not module.check_mode:
                expect_none()  # only now, as a model may have come back with another port or key
            if new_command and not module.check_mode:
                write_whole(Path(COMMAND), params["command"], 0o755)
    except Locked as locked:
        module.fail_json(str(locked), locked=True)
    except (GatewayError, OSError) as error:
        module.fail_json(str(error))
    diff = {"before": gateway.before, "after": params["files"]["nginx.conf"]}
    module.exit_json(changed=changed or new_command, diff=diff, runtime=runtime_version(Path(params["runtime"])))


if __name__ == "__main__":
    main()
