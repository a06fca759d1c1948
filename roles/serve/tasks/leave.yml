---
- name: Plan without the models that answer on their new hosts
  gpulab.llm._plan:
    applying: true
    compare: "{{ _llm_first_plan.others | default(none) }}"
    stage: leaving
  register: _serve_last_plan

- name: Have the gateways learn of hosts that are new
  ansible.builtin.include_role:
    name: gpulab.llm.gateway
    tasks_from: hosts.yml
    apply:
      throttle: 1
  loop: "{{ groups.llm_gateway | default([]) if _serve_last_plan.work.summary else [] }}"
  loop_control:
    loop_var: _gateway_host

- name: Drain and remove them here
  ansible.builtin.include_tasks: apply.yml
  vars:
    _serve_plan: "{{ _serve_last_plan }}"
  when: _serve_last_plan.work.summary | length > 0
