---
galaxy_info:
  author: The gpulab.llm maintainers
  description: Makes a host one OpenAI endpoint for all models of the inventory.
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
