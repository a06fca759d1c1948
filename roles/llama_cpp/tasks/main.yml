---
- name: Install or build llama.cpp
  gpulab.llm._job:
    run: "{{ _llm_run }}"
    role: llama_cpp
    stages: [toolchain, source, build]
  register: _llm_run # noqa: var-naming[no-role-prefix]

- name: Verify the flags
  gpulab.llm._job:
    run: "{{ _llm_run }}"
    role: llama_cpp
    stages: [verify]
  register: _llm_run # noqa: var-naming[no-role-prefix]
