---
namespace: gpulab
name: llm
version: 0.1.0
description: Serve LLMs with vLLM and llama.cpp under systemd, on hosts with mixed and old NVIDIA cards
readme: README.md
authors:
  - The gpulab.llm maintainers
license:
  - GPL-3.0-or-later
tags: [linux, infrastructure, gpu, llm, vllm]
build_ignore:
  - .ansible*
  - .ci
  - .gitignore
  - .venv
  - .*_cache
  - Makefile
  - ansible.cfg
  - build
  - bundle
  - inventory
  - plans
  - .hypothesis
  - collections
  - dist
  - molecule
  - .config
  - pyproject.toml
  - requirements
  - site.yml
  - tests
  - tools
