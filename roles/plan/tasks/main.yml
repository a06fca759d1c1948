---
- name: Survey the host
  gpulab.llm._survey:
    purpose: "{{ _llm_purpose | default('plan') }}"
  register: _llm_run # noqa: var-naming[no-role-prefix]

- name: Agree with the other hosts
  ansible.builtin.include_tasks:
    file: lab.yml
    apply:
      tags: [llm_plan, llm_install]
  when: _llm_run.has_others
  tags: [llm_plan, llm_install]

- name: Plan
  gpulab.llm._plan:
    run: "{{ _llm_run }}"
    gateways: "{{ _llm_gateways.results | default([]) }}"
    lab: "{{ _llm_lab | default(none) }}"
  register: _llm_run # noqa: var-naming[no-role-prefix]

- name: Refuse a plan that has errors
  gpulab.llm._fail:
    run: "{{ _llm_run }}"
  when: _llm_run.has_failed

- name: Compare the hosts' plans # noqa: run-once[task]
  gpulab.llm._compare:
    lab: "{{ _llm_lab | default(none) }}"
  run_once: true
  when: _llm_run.compares
