---
- name: Install our own tools
  gpulab.llm._job:
    run: "{{ _llm_run }}"
    role: host
    stages: [toolchain]
  register: _llm_run # noqa: var-naming[no-role-prefix]

- name: Install the engines
  ansible.builtin.include_role:
    name: gpulab.llm.{{ _serve_engine }}
    apply:
      tags: [llm_install]
  loop: "{{ _llm_run.work.engines }}"
  loop_control:
    loop_var: _serve_engine

- name: Get the weights
  ansible.builtin.include_role:
    name: gpulab.llm.weights
    apply:
      tags: [llm_install]
  when: _llm_run.work.jobs.weights is defined
