#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _remove
short_description: Internal. Take the collection off a host
description: Not for use outside this collection. The action plugin fills in the options.
author: The gpulab.llm maintainers
options:
  prefix:
    description: The value of C(llm_prefix).
    type: str
    required: true
  weights_dir:
    description: The value of C(llm_weights_dir).
    type: str
    required: true
  metrics_dir:
    description: The value of C(llm_metrics_dir).
    type: str
  accounts:
    description: Each is removed if the collection made it.
    type: list
    elements: str
    required: true
  with_weights:
    description: Whether downloads and conversions go too.
    type: bool
    required: true
"""

import subprocess

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._apply.removal import Removal


def main() -> None:
    module = AnsibleModule(
        {
            "prefix": {"type": "str", "required": True},
            "weights_dir": {"type": "str", "required": True},
            "metrics_dir": {"type": "str"},
            "accounts": {"type": "list", "elements": "str", "required": True},
            "with_weights": {"type": "bool", "required": True},
        },
        supports_check_mode=True,
    )
    removal = Removal(**module.params)
    try:
        if not module.check_mode:
            removal.carry_out()
    except subprocess.CalledProcessError as error:
        module.fail_json(f"{error.cmd[0]} failed: {error.stderr.decode(errors='replace').strip()}")
    except OSError as error:
        module.fail_json(f"Cannot remove {error.filename}: {error.strerror}.")
    gone = [*removal.paths, *(f"the account {name}" for name in removal.accounts)]
    module.exit_json(changed=bool(gone), diff={"before": "".join(f"{line}\n" for line in gone), "after": ""})


if __name__ == "__main__":
    main()
