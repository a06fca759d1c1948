---
- name: Place the lab's models # noqa: run-once[task]
  gpulab.llm._place:
    purpose: "{{ _llm_run.purpose }}"
  run_once: true
  register: _llm_lab # noqa: var-naming[no-role-prefix]

- name: Learn the rest from the other hosts
  ansible.builtin.include_tasks:
    file: others.yml
    apply:
      tags: [llm_plan, llm_install]
  when: _llm_lab.needs_more
  tags: [llm_plan, llm_install]
