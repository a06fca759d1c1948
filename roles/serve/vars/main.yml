---
_serve_plan: "{{ _llm_first_plan if _llm_first_plan.work is defined else _llm_second_plan }}"
_serve_jobs: "{{ _llm_jobs if _serve_plan.work.jobs else {'held_back': [], 'errors': []} }}"
_serve_work: "{{ _serve_rest.work if _serve_jobs.held_back else _serve_plan.work }}"
_serve_errors: "{{ _serve_jobs.errors + _serve_outcome.errors | default([]) }}"
