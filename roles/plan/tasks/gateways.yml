---
# So that the hosts can admit them, and the plan can tell whether `llm_allow_from` does.
- name: Ask the gateways for their addresses # noqa: run-once[task]
  gpulab.llm._call:
    function: service.addresses
  delegate_to: "{{ item }}"
  loop: "{{ _llm_run.unknown_gateways | default(groups.llm_gateway) | default([]) }}"
  run_once: true
  register: _llm_gateways # noqa: var-naming[no-role-prefix]
  ignore_unreachable: true
  failed_when: false
