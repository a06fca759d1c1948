---
- name: Install Echo
  gpulab.llm._job:
    run: "{{ _llm_run }}"
    role: echo
    stages: [source]
  register: _llm_run

- name: Verify its flags
  gpulab.llm._job:
    run: "{{ _llm_run }}"
    role: echo
    stages: [verify]
  register: _llm_run
