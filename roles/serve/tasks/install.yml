---
- name: Install our own tools
  gpulab.llm._job:
    jobs: "{{ _llm_work.jobs.host.toolchain | default([]) }}"
  register: _llm_jobs # noqa: var-naming[no-role-prefix]

- name: Install the engines
  ansible.builtin.include_role:
    name: gpulab.llm.{{ _serve_engine }}
    apply:
      tags: [llm_install]
  loop: "{{ _llm_work.engines }}"
  loop_control:
    loop_var: _serve_engine

- name: Get the weights
  ansible.builtin.include_role:
    name: gpulab.llm.weights
    apply:
      tags: [llm_install]
  when: "'weights' in _llm_work.jobs"
