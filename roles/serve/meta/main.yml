---
galaxy_info:
  author: The gpulab.llm maintainers
  description: Make a host serve its llm_models.
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
