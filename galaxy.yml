---
namespace: gpulab
name: llm
version: 0.3.0
description: Serve LLMs with vLLM and llama.cpp under systemd, on hosts with mixed and old NVIDIA cards
readme: README.md
authors:
  - The gpulab.llm maintainers
license:
  - GPL-3.0-or-later
# Galaxy demands an address, and the project has none yet. Whoever publishes it puts the real one here.
repository: https://example.org/gpulab/llm
tags: [linux, infrastructure, gpu, llm, vllm]
build_ignore:
  - .*
  - Makefile
  - ansible.cfg
  - build
  - bundle
  - collections
  - dist
  - group_vars
  - host_vars
  - importer_result.json
  - inventory*
  - molecule
  - plans
  - pyproject.toml
  - requirements
  - site.yml
  - tests
  - tools
