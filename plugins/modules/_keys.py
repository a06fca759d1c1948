#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _keys
short_description: Internal. Write the models' key files
description: Not for use outside this collection.
author: The gpulab.llm maintainers
options:
  arguments:
    description: Those of C(write_keys), as JSON.
    type: str
    required: true
"""

from ..module_utils._apply.keys import write_keys
from ..module_utils._system.calls import run_as_module

if __name__ == "__main__":
    run_as_module(write_keys)
