---
# So that the hosts can admit them, and the plan can tell whether `llm_allow_from` does.
- name: Ask the gateways for their addresses # noqa: run-once[task]
  gpulab.llm._addresses:
  delegate_to: "{{ item }}"
  loop: "{{ groups.llm_gateway | default([]) if groups.all | length > 1 else [] }}"
  when: llm_assume_gpus is not defined
  run_once: true
  register: _plan_gateways
  ignore_unreachable: true
  failed_when: false
  tags: [llm_gateway]

- name: Plan
  gpulab.llm._plan:
    applying: "{{ _llm_applying | default(false) }}"
    stage: first
  register: _llm_first_plan # noqa: var-naming[no-role-prefix]

- name: Plan again
  ansible.builtin.include_tasks: again.yml
  when: _llm_first_plan.work is not defined

- name: Compare the hosts' plans # noqa: run-once[task]
  gpulab.llm._compare:
  run_once: true
  when: groups.all | length > 1
