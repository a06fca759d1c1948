---
# An error stops every host.
- name: Plan the gateway # noqa: run-once[task]
  gpulab.llm._gateway_plan:
    gateway: "{{ _gateway_planned }}"
  delegate_to: "{{ _gateway_planned }}"
  become: true
  run_once: true
