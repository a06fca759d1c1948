---
- name: Plan
  ansible.builtin.import_tasks: plan.yml
  tags: [llm_plan, llm_gateway]

- name: Give it its users
  gpulab.llm._gateway_settings:
    names: "{{ _llm_run.gateway.early_files }}"
  become: true
  when: _llm_run.gateway.early_files | default([]) is truthy
  tags: [llm_gateway]
