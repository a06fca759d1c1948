---
galaxy_info:
  author: The gpulab.llm maintainers
  description: Print a host's cards, its plan and every problem. Changes nothing.
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
