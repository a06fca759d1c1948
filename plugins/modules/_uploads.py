#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _uploads
short_description: Internal. Take in a job's files from the controller, or pack a build for it
description: Not for use outside this collection. With neither O(expect) nor O(pack), it removes the folder.
author: The gpulab.llm maintainers
options:
  folder:
    description: The job's folder of uploads.
    type: str
    required: true
  login:
    description: The id of the user who sends and fetches the files.
    type: int
    default: 0
  expect:
    description: The SHA-256 of each file that the job needs, by name.
    type: dict
  owner:
    description: The account that gets those files.
    type: str
    default: root
  pack:
    description: The folder of a finished build.
    type: str
"""

import os
import shutil
import subprocess
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._apply.uploads import pack, take_in


def main() -> None:
    module = AnsibleModule(
        {
            "folder": {"type": "str", "required": True},
            "login": {"type": "int", "default": 0},
            "expect": {"type": "dict"},
            "owner": {"type": "str", "default": "root"},
            "pack": {"type": "str"},
        }
    )
    os.umask(0o022)
    params, folder = module.params, Path(module.params["folder"])
    try:
        if params["expect"]:
            module.exit_json(changed=True, lacking=take_in(folder, params["expect"], params["login"], params["owner"]))
        if params["pack"]:
            module.exit_json(changed=True, sha256=pack(folder, Path(params["pack"]), params["login"]))
    except subprocess.CalledProcessError as error:
        module.fail_json(error.stderr.strip())
    except OSError as error:
        module.fail_json(f"Cannot write to {folder}: {error.strerror}.")
    shutil.rmtree(folder, ignore_errors=True)
    module.exit_json(changed=True)


if __name__ == "__main__":
    main()
