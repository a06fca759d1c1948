---
- name: Download and convert weights
  gpulab.llm._job:
    run: "{{ _llm_run }}"
    role: weights
    stages: [toolchain, weights]
  register: _llm_run # noqa: var-naming[no-role-prefix]
