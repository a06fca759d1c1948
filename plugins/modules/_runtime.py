#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _runtime
short_description: Internal. Install the launcher and the job runner
description: Not for use outside this collection.
author: The gpulab.llm maintainers
options:
  folder:
    description: Holds each version under its digest, and the link C(current).
    type: str
    required: true
  digest:
    description: The version's name, which the action plugin fills in.
    type: str
    required: true
  archive:
    description: The files as a zip in base64, which the action plugin fills in.
    type: str
    required: true
"""

import base64
import io
import os
import shutil
import tempfile
import zipfile
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._contract.locks import Locked, host_lock
from ..module_utils._contract.paths import PYTHON


def install(module: AnsibleModule, version: Path, current: Path) -> None:
    """Earlier versions stay: running launchers may still import from them."""
    with tempfile.TemporaryDirectory(dir=version.parent) as scratch:
        files, link = Path(scratch, "files"), Path(scratch, "link")
        zipfile.ZipFile(io.BytesIO(base64.b64decode(module.params["archive"]))).extractall(files)
        module.run_command([PYTHON, "-I", "-m", "compileall", "-q", str(files)], check_rc=True)
        if not (version / "__main__.py").exists():
            shutil.rmtree(version, ignore_errors=True)
            files.rename(version)
        link.symlink_to(version.name)
        link.rename(current)


def main() -> None:
    module = AnsibleModule(
        {
            "folder": {"type": "str", "required": True},
            "digest": {"type": "str", "required": True},
            "archive": {"type": "str", "required": True, "no_log": True},
        },
        supports_check_mode=True,
    )
    folder = Path(module.params["folder"])
    version, current = folder / module.params["digest"], folder / "current"
    if current.resolve() == version.resolve() and (version / "__main__.py").exists():
        module.exit_json(changed=False)
    if not module.check_mode:
        os.umask(0o022)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with host_lock("runtime"):
                install(module, version, current)
        except Locked as locked:
            module.fail_json(str(locked), locked=True)
    module.exit_json(changed=True)


if __name__ == "__main__":
    main()
