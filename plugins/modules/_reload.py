#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _reload
short_description: Internal. Reload systemd, unless that would cut a container off its cards
description: Not for use outside this collection.
author: The gpulab.llm maintainers
options:
  only_prepare:
    description: Whether to stop short of the reload.
    type: bool
    default: false
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._survey.containers import WouldLoseCards, keep_cards


def main() -> None:
    module = AnsibleModule({"only_prepare": {"type": "bool", "default": False}}, supports_check_mode=True)
    if not module.check_mode:
        try:
            keep_cards()
        except WouldLoseCards as refusal:
            module.fail_json(str(refusal))
        if not module.params["only_prepare"]:
            module.run_command(["systemctl", "daemon-reload"], check_rc=True)
    module.exit_json(changed=False)


if __name__ == "__main__":
    main()
