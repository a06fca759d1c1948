---
_serve_plan: "{{ _llm_first_plan if _llm_first_plan.work is defined else _llm_second_plan }}"
_serve_no_jobs: {held_back: [], errors: []}
_serve_installs: "{{ _engines_jobs if _serve_plan.work.installs else _serve_no_jobs }}"
_serve_weights: "{{ _weights_jobs if _serve_plan.work.weights else _serve_no_jobs }}"
_serve_held_back: "{{ _serve_installs.held_back | union(_serve_weights.held_back) }}"
_serve_work: "{{ _serve_rest.work if _serve_held_back else _serve_plan.work }}"
