---
# A task that registers the record has no `when`, since Ansible would register that it was skipped.
- name: Plan
  ansible.builtin.import_role:
    name: gpulab.llm.plan
  vars:
    _llm_purpose: site
  tags: [llm_plan, llm_install]

- name: Do what the plan lists
  ansible.builtin.include_tasks: apply.yml
  when: _llm_run.work.summary is truthy
  tags: [llm_install]

- name: Show where each model answers
  gpulab.llm._publish:
    run: "{{ _llm_run }}"
  register: _llm_run # noqa: var-naming[no-role-prefix]

- name: End here, unless a model has moved
  ansible.builtin.meta: end_role
  when: not _llm_run.leaving

- name: Let go of the models that have moved
  ansible.builtin.include_tasks: leave.yml
