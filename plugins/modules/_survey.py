#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _survey
short_description: Internal. Read all that the plan needs from a host
description: Not for use outside this collection.
author: The gpulab.llm maintainers
options:
  request:
    description: The paths to look at.
    type: dict
    required: true
  key_digests:
    description: By unit, the SHA-256 of the key file that it should have.
    type: dict
    required: true
  _nvml_source:
    description: The text of the NVML bindings.
    type: str
    required: true
"""


from ansible.module_utils.basic import AnsibleModule

from ..module_utils._survey.survey import answer


def main() -> None:
    module = AnsibleModule(
        {
            "request": {"type": "dict", "required": True},
            "key_digests": {"type": "dict", "required": True, "no_log": True},
            "_nvml_source": {"type": "str", "required": True, "no_log": True},
        },
        supports_check_mode=True,
    )
    params = module.params
    module.exit_json(changed=False, survey=answer(params["request"], params["key_digests"], params["_nvml_source"]))


if __name__ == "__main__":
    main()
