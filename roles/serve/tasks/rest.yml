---
- name: Plan again, without the models that are held back
  gpulab.llm._plan_rest:
    run: "{{ _llm_run }}"
  register: _llm_run # noqa: var-naming[no-role-prefix]
