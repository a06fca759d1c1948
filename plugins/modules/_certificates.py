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

import contextlib
import os
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._contract.locks import Locked, host_lock
from ..module_utils._contract.machine import machine_identity
from ..module_utils._contract.paths import UNITS
from ..module_utils._contract.services import CERTIFICATE_FILE, folder_of, trusted_file, unit_of
from ..module_utils._contract.unit_files import settings_named
from ..module_utils._service.control import ServiceError
from ..module_utils._service.deployment import Deployment
from ..module_utils._survey.network import addresses
from ..module_utils._system.files import read_text


def main() -> None:
    required = {"type": "str", "required": True}
    module = AnsibleModule({"gateway": required, "certificate": required}, supports_check_mode=True)
    os.umask(0o022)
    listen = settings_named(read_text(Path(UNITS, unit_of("agent", "socket"))), "ListenStream")
    own, changed = read_text(Path(folder_of("agent"), CERTIFICATE_FILE)), False
    if listen and module.params["certificate"]:
        files = {trusted_file(module.params["gateway"]): module.params["certificate"]}
        try:
            with contextlib.nullcontext() if module.check_mode else host_lock("agent", 60):
                deployment = Deployment({"name": "agent", "files": files, "code": None})
                if (changed := not deployment.is_current()) and not module.check_mode:
                    deployment.carry_out()
        except (Locked, ServiceError, OSError) as error:
            module.fail_json(str(error))
    module.exit_json(
        changed=changed,
        agent={"port": int(listen[0].rpartition(":")[2]), "certificate": own} if listen and own else None,
        has_models=any(Path(UNITS).glob("llm-*.service")),
        addresses=list(addresses()),
        machine=machine_identity(),
    )


if __name__ == "__main__":
    main()
