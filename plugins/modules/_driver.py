#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _driver
short_description: Internal. Choose and install the NVIDIA driver
description: Not for use outside this collection. The action plugin fills in all options but the first two.
author: The gpulab.llm maintainers
options:
  step:
    description: After a reboot, V(confirm) checks that the driver works, and V(finish) forgets the change.
    type: str
    choices: [plan, install, confirm, finish]
    required: true
  version:
    description: The version to confirm.
    type: str
  requirements:
    description: The branch, the source, and what the engines need.
    type: dict
    default: {}
  mirror:
    description: In place of NVIDIA's repositories.
    type: str
  may_reboot:
    description: Whether the host may be rebooted.
    type: bool
    default: false
  _nvml_source:
    description: The source of the NVML bindings.
    type: str
"""

import os
import signal
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._contract.locks import Locked, host_lock
from ..module_utils._driver import facts, install, steps
from ..module_utils._driver.choice import DriverError, Requirements
from ..module_utils._driver.manager import Failed
from ..module_utils._gpu import nvml


def take_step(params: dict[str, Any], *, check_mode: bool) -> dict[str, Any]:
    bindings, step = nvml.load_bindings(params["_nvml_source"]), params["step"]
    if step == "confirm":
        facts.check_working(params["version"], bindings)
    elif step == "finish":
        install.finish()
    else:
        requirements, applying = Requirements(**params["requirements"]), step == "install" and not check_mode
        return steps.converge(
            requirements, params["mirror"], bindings, may_reboot=params["may_reboot"], applying=applying
        )
    return {}


def main() -> None:
    module = AnsibleModule(
        {
            "step": {"type": "str", "required": True, "choices": ["plan", "install", "confirm", "finish"]},
            "version": {"type": "str"},
            "requirements": {"type": "dict", "default": {}},
            "mirror": {"type": "str", "no_log": True},
            "may_reboot": {"type": "bool", "default": False},
            "_nvml_source": {"type": "str", "no_log": True},
        },
        supports_check_mode=True,
    )
    os.umask(0o022)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # an install goes on without the controller
    try:
        with host_lock("driver"):  # so the next run waits for it
            module.exit_json(changed=False, **take_step(module.params, check_mode=module.check_mode))
    except Locked as locked:
        module.fail_json(str(locked), locked=True)
    except (DriverError, Failed, OSError) as failure:
        module.fail_json(str(failure))


if __name__ == "__main__":
    main()
