---
- name: Plan the gateway
  gpulab.llm._gateway_plan:
  become: true
  register: _llm_run # noqa: var-naming[no-role-prefix]
