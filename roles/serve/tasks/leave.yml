---
- name: Plan without the models that answer on their new hosts
  gpulab.llm._plan_leaving:
    run: "{{ _llm_run }}"
  register: _llm_run # noqa: var-naming[no-role-prefix]

- name: Report what did not work
  gpulab.llm._fail:
    run: "{{ _llm_run }}"
  when: _llm_run.has_failed

- name: Have the gateways learn of hosts that are new
  ansible.builtin.include_role:
    name: gpulab.llm.gateway
    tasks_from: hosts.yml
    apply:
      throttle: 1
  loop: "{{ groups.llm_gateway | default([]) }}"
  loop_control:
    loop_var: _gateway_host
  when: _llm_run.work.summary is truthy

- name: Drain and remove them here
  ansible.builtin.include_tasks: apply.yml
  when: _llm_run.work.summary is truthy
