#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

DOCUMENTATION = r"""
module: _settle
short_description: Internal. After the starts, say what is kept and what is rolled back
description: Not for use outside this collection. It runs on the controller, as an action plugin.
author: The gpulab.llm maintainers
options:
  pending:
    description: What the plan left to be decided by the starts.
    type: dict
    required: true
  failures:
    description: By unit, why it did not start.
    type: dict
    required: true
"""
