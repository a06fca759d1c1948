#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _service
short_description: Internal. Deploy the gateway or the agent
description: Not for use outside this collection. An action plugin fills in the options.
author: The gpulab.llm maintainers
options:
  spec:
    description: Its files, units and code, as JSON.
    type: str
    required: true
  command:
    description: The text of C(gpulab), for a gateway that has no models.
    type: str
  current:
    description: For a gateway, by host, the models that are as the inventory says. The result then has its status.
    type: dict
"""

import contextlib
import json
import os
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._contract.locks import Locked, host_lock
from ..module_utils._contract.paths import COMMAND, UNIT_HEADER
from ..module_utils._service.control import ServiceError, ask
from ..module_utils._service.deployment import Deployment
from ..module_utils._system import systemd
from ..module_utils._system.files import read_text, write_whole


def main() -> None:
    module = AnsibleModule(
        {"spec": {"type": "str", "required": True, "no_log": True}, "command": {}, "current": {"type": "dict"}},
        supports_check_mode=True,
    )
    os.umask(0o022)
    spec, command, current = json.loads(module.params["spec"]), module.params["command"], module.params["current"]
    if not systemd.is_init():
        module.fail_json(f"This host cannot run the {spec['name']}: systemd is not its init.")
    found, status = read_text(Path(COMMAND)), None
    new_command = bool(command) and found != command and (UNIT_HEADER in found or not os.path.lexists(COMMAND))
    try:
        with contextlib.nullcontext() if module.check_mode else host_lock(spec["name"]):
            deployment = Deployment(spec)
            changed = not deployment.is_current()
            if not module.check_mode:
                if new_command:
                    write_whole(Path(COMMAND), command, 0o755)
                if changed:
                    deployment.carry_out()
                status = None if current is None else ask("gateway", "status", current=current)
    except Locked as locked:
        module.fail_json(str(locked), locked=True)
    except (ServiceError, OSError) as error:
        module.fail_json(str(error))
    module.exit_json(changed=changed or new_command, status=status)


if __name__ == "__main__":
    main()
