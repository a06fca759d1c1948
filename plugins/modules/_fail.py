#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

DOCUMENTATION = r"""
module: _fail
short_description: Internal. Print errors once, and fail
description: Not for use outside this collection. It runs on the controller, as an action plugin.
author: The gpulab.llm maintainers
options:
  errors:
    description: Their texts.
    type: list
    elements: str
    required: true
  rollbacks:
    description: By unit, why it did not start after its rollback either.
    type: dict
    required: true
"""
