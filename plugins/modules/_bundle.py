#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

DOCUMENTATION = r"""
module: _bundle
short_description: Internal. Collect downloads into the bundle
description: Not for use outside this collection. It runs on the controller.
author: The gpulab.llm maintainers
options:
  plan:
    description: A host's plan as JSON. Without it, the saved plans are read.
    type: str
"""
