#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _addresses
short_description: Internal. The IPv4 addresses that a host may come from, and which machine it is
description: Not for use outside this collection.
author: The gpulab.llm maintainers
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._contract.machine import machine_identity
from ..module_utils._survey.network import outward_addresses


def main() -> None:
    module = AnsibleModule({}, supports_check_mode=True)
    module.exit_json(changed=False, addresses=outward_addresses(), machine=machine_identity())


if __name__ == "__main__":
    main()
