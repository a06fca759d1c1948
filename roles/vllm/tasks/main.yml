---
- name: Install or build vLLM
  gpulab.llm._job:
    run: "{{ _llm_run }}"
    role: vllm
    stages: [toolchain, source, build]
  register: _llm_run # noqa: var-naming[no-role-prefix]

- name: Verify the binaries and the flags
  gpulab.llm._job:
    run: "{{ _llm_run }}"
    role: vllm
    stages: [verify]
  register: _llm_run # noqa: var-naming[no-role-prefix]
