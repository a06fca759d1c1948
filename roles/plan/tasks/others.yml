---
- name: Find the gateways
  ansible.builtin.import_tasks: gateways.yml

- name: Place them with the hosts that are outside this batch # noqa: run-once[task]
  ansible.builtin.include_tasks:
    file: outside.yml
    apply:
      tags: [llm_plan, llm_install]
  run_once: true
  when: _llm_lab.ask is truthy
  tags: [llm_plan, llm_install]

- name: Agree on the models that span hosts
  ansible.builtin.include_tasks:
    file: nodes.yml
    apply:
      tags: [llm_plan, llm_install]
  when: _llm_run.spans
  tags: [llm_plan, llm_install]
