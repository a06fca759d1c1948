#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _status
short_description: Internal. What runs on a host, and what is wrong there
description: Not for use outside this collection.
author: The gpulab.llm maintainers
options:
  _nvml_source:
    description: The text of the NVML bindings.
    type: str
    required: true
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._cli.doctor import findings
from ..module_utils._gpu.nvml import load_bindings
from ..module_utils._status.snapshot import Snapshot


def main() -> None:
    module = AnsibleModule(
        {"_nvml_source": {"type": "str", "required": True, "no_log": True}}, supports_check_mode=True
    )
    snapshot = Snapshot(load_bindings(module.params["_nvml_source"]))
    module.exit_json(changed=False, report=snapshot.report(), problems=findings(snapshot))


if __name__ == "__main__":
    main()
