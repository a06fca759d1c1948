#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_facts
short_description: Gather facts about NVIDIA cards and their driver
description:
  - Sets C(ansible_facts.gpu) from NVML, with detail from C(/proc) and C(/sys).
  - The host needs only Python. The controller sends its own copy of nvidia-ml-py along.
  - Never fails because of the hardware's state. What the driver cannot tell is null.
author: The gpulab.llm maintainers
requirements:
  - nvidia-ml-py, on the controller or else on the host
options:
  _nvml_source:
    description: Internal. The text of the bindings, which the action plugin fills in.
    type: str
attributes:
  check_mode:
    description: Changes nothing, so check mode gives the same facts.
    support: full
"""

EXAMPLES = r"""
- name: Look at the cards
  gpulab.llm.gpu_facts:

- name: Show who holds memory on the first one
  ansible.builtin.debug:
    var: ansible_facts.gpu.cards[0].processes
"""

RETURN = r"""
ansible_facts:
  description: The facts.
  returned: always
  type: dict
  contains:
    gpu:
      description: Sizes are bytes.
      type: dict
      contains:
        driver:
          description: C(state), the loaded C(version), C(library_version), the C(cuda) that it offers, and C(error).
          type: dict
        cards:
          description: Each with C(index), C(uuid), C(name), C(pci_address), C(minor), C(compute_capability), C(state),
            C(memory) and C(processes).
          type: list
        links:
          description: One for each pair of working cards, with C(cards), C(kind), C(p2p) and C(pcie_path).
          type: list
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._gpu import facts, nvml


def main() -> None:
    module = AnsibleModule({"_nvml_source": {"type": "str", "no_log": True}}, supports_check_mode=True)
    try:
        bindings = nvml.load_bindings(module.params["_nvml_source"])
    except ImportError:
        module.fail_json(
            "Neither the controller nor the host has nvidia-ml-py. On the controller: pip install nvidia-ml-py"
        )
    module.exit_json(changed=False, ansible_facts={"gpu": facts.gather(bindings)})


if __name__ == "__main__":
    main()
