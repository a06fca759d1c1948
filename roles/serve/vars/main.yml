---
_serve_plan: "{{ _llm_first_plan if _llm_first_plan.work is defined else _llm_second_plan }}"
