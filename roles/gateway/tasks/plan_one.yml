---
# An error stops every host.
- name: Plan the gateway # noqa: run-once[task]
  gpulab.llm._gateway_plan:
    gateway: "{{ _gateway_planned }}"
  delegate_to: "{{ _gateway_planned }}"
  become: true
  run_once: true
  register: _gateway_plan

- name: Give it its users # noqa: run-once[task]
  gpulab.llm._gateway_settings:
    gateway: "{{ _gateway_planned }}"
  delegate_to: "{{ _gateway_planned }}"
  run_once: true
  when: _gateway_applying | default(false) and _gateway_plan.has_new_settings
