---
- name: Plan
  ansible.builtin.import_tasks: plan.yml
  tags: [llm_plan, llm_gateway]

- name: End here, unless it has new users or settings
  ansible.builtin.meta: end_host
  when: not _llm_run.gateway.early_files | default([])
  tags: [llm_gateway]

- name: Give it its users
  gpulab.llm._gateway_settings:
    names: "{{ _llm_run.gateway.early_files }}"
  become: true
  tags: [llm_gateway]
