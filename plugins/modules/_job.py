#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _job
short_description: Internal. Start a long job, or see how it stands
description: Not for use outside this collection.
author: The gpulab.llm maintainers
options:
  job:
    description: The job, as the plan lists it.
    type: dict
    required: true
  start:
    description: Whether to start it, unless it runs or has finished.
    type: bool
    default: false
  secrets:
    description: Environment for the job that no log may show, as JSON.
    type: str
    default: "{}"
"""

import json
import os
import subprocess

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._apply.jobs import JobRunner
from ..module_utils._contract.locks import Locked, host_lock
from ..module_utils._contract.paths import JOBS
from ..module_utils._system.escaping import Unescapable
from ..module_utils._system.packages import play_proxies


def main() -> None:
    module = AnsibleModule(
        {
            "job": {"type": "dict", "required": True},
            "start": {"type": "bool", "default": False},
            "secrets": {"type": "str", "default": "{}", "no_log": True},
        },
        supports_check_mode=True,
    )
    os.umask(0o022)
    job = JobRunner(module.params["job"])
    if module.check_mode:
        refused, crash = job.dry_run()
        module.exit_json(changed=False, refused=refused, crash=crash)
    try:
        if module.params["start"]:
            with host_lock("jobs"):
                if job.is_due():
                    job.start({**play_proxies(), **json.loads(module.params["secrets"])})
    except Locked as locked:
        module.fail_json(str(locked), locked=True)
    except subprocess.CalledProcessError as error:
        module.fail_json(f"systemd did not start the job: {error.stderr.strip()}")
    except OSError as error:
        module.fail_json(f"Cannot write to {error.filename or JOBS}: {error.strerror}. Mend that, and run again.")
    except Unescapable as error:
        module.fail_json(str(error))
    module.exit_json(changed=True, job=job.watch(seconds=1 if module.params["start"] else 8))


if __name__ == "__main__":
    main()
