#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _gateway_facts
short_description: Internal. What a run would change at a gateway
description: Not for use outside this collection.
author: The gpulab.llm maintainers
options:
  arguments:
    description: Those of C(describe_gateway), as JSON.
    type: str
    required: true
"""

from ..module_utils._service.facts import describe_gateway
from ..module_utils._system.calls import run_as_module

if __name__ == "__main__":
    run_as_module(describe_gateway)
