#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

DOCUMENTATION = r"""
module: _gateway_settings
short_description: Internal. Give a running gateway its users and settings
description: Not for use outside this collection. It runs on the controller, as an action plugin.
author: The gpulab.llm maintainers
"""
