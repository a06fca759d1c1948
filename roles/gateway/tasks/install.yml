---
- name: Prepare the host
  ansible.builtin.import_role:
    name: gpulab.llm.host

- name: Install its Python
  gpulab.llm._job:
    run: "{{ _llm_run }}"
    role: host
    stages: [toolchain]
  register: _llm_run # noqa: var-naming[no-role-prefix]

- name: Report what did not work
  gpulab.llm._fail:
    run: "{{ _llm_run }}"
  when: _llm_run.has_failed
