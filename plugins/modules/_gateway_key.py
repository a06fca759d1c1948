#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _gateway_key
short_description: Internal. A gateway's certificate, and the hosts that it knows
description: Not for use outside this collection. It makes the key pair if there is none. The key stays on the host.
author: The gpulab.llm maintainers
options:
  python:
    description: The folder of our own Python, which the action plugin fills in.
    type: str
    required: true
"""

import os
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._contract.locks import Locked, host_lock
from ..module_utils._contract.migrations import BACKENDS_FILE
from ..module_utils._contract.services import CERTIFICATE_FILE, HOSTS_FILE, RUNTIME_LINK, folder_of
from ..module_utils._service.certificates import has_key_pair, make_key_pair
from ..module_utils._service.control import ServiceError
from ..module_utils._system.files import read_json, read_text


def main() -> None:
    module = AnsibleModule({"python": {"type": "str", "required": True}}, supports_check_mode=True)
    os.umask(0o022)
    folder, openssl = Path(folder_of("gateway")), f"{module.params['python']}/bin/openssl"
    changed = os.path.exists(openssl) and not has_key_pair(folder)
    if changed and not module.check_mode:
        try:
            with host_lock("gateway"):
                make_key_pair(folder, openssl)
        except Locked as locked:
            module.fail_json(str(locked), locked=True)
        except (ServiceError, OSError) as error:
            module.fail_json(str(error))
    hosts = read_json(folder / HOSTS_FILE).get("hosts", [])
    is_nginx = (folder / BACKENDS_FILE).exists() and not (folder / RUNTIME_LINK).is_symlink()
    module.exit_json(changed=changed, certificate=read_text(folder / CERTIFICATE_FILE), hosts=hosts, is_nginx=is_nginx)


if __name__ == "__main__":
    main()
