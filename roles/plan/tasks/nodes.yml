---
- name: Plan this host's nodes
  gpulab.llm._plan_nodes:
    run: "{{ _llm_run }}"
    gateways: "{{ _llm_gateways.results | default([]) }}"
    lab: "{{ _llm_lab | default(none) }}"
  register: _llm_run # noqa: var-naming[no-role-prefix]
