---
- name: Prepare the host
  ansible.builtin.import_role:
    name: gpulab.llm.host
  vars:
    _llm_work: "{{ _gateway_lacks.work }}"

- name: Install its Python
  gpulab.llm._job:
    jobs: "{{ _gateway_lacks.work.jobs.host.toolchain | default([]) }}"
  register: _gateway_jobs

- name: Report what did not work
  gpulab.llm._fail:
    errors: "{{ _gateway_jobs.errors }}"
    rollbacks: {}
  when: _gateway_jobs.errors | length > 0
