---
- name: Plan again, with the other hosts that a model spans
  gpulab.llm._plan:
    applying: "{{ _llm_applying | default(false) }}"
    compare: "{{ _llm_first_plan.others }}"
  register: _llm_second_plan # noqa: var-naming[no-role-prefix]
  tags: [llm_plan, llm_install]
