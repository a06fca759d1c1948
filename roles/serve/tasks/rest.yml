---
- name: Plan again, without the models that are held back
  gpulab.llm._plan:
    applying: true
    compare: "{{ _llm_first_plan.others | default(none) }}"
    held_back: "{{ _serve_jobs.held_back }}"
    renewed: "{{ _serve_plan.renewed }}"
  register: _serve_rest
