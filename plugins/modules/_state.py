#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _state
short_description: Internal. Write the state file, unless another run has changed it
description: Not for use outside this collection.
author: The gpulab.llm maintainers
options:
  text:
    description: The new state.
    type: str
    required: true
  expected:
    description: The SHA-256 of each text that may be there now.
    type: list
    elements: str
    required: true
"""

import hashlib
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._contract.locks import Locked, host_lock
from ..module_utils._contract.paths import DAMAGED_STATE, STATE_FILE
from ..module_utils._contract.recovery import load_state
from ..module_utils._system.files import read_text, write_whole


def main() -> None:
    module = AnsibleModule(
        {"text": {"type": "str", "required": True}, "expected": {"type": "list", "elements": "str", "required": True}},
        supports_check_mode=True,
    )
    path, text = Path(STATE_FILE), module.params["text"]
    if module.check_mode:
        module.exit_json(changed=read_text(path) != text)
    try:
        with host_lock("state", seconds=30):  # no action asks again
            found = read_text(path)
            if hashlib.sha256(found.encode()).hexdigest() not in module.params["expected"]:
                module.fail_json("Another run has changed this host meanwhile, so this one stops here. Run it again.")
            if (unreadable := load_state(found, {}, "").unreadable) and unreadable.fault == "damaged":
                write_whole(Path(DAMAGED_STATE), found)
            if found != text:
                write_whole(path, text)
    except Locked as locked:
        module.fail_json(f"{locked} Run again when it has ended.")
    except OSError as error:
        module.fail_json(f"Cannot write {path}: {error.strerror}. Mend that, and run again.")
    module.exit_json(changed=found != text)


if __name__ == "__main__":
    main()
