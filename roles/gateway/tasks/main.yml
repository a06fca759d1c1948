---
- name: Prepare the gateway
  ansible.builtin.include_tasks:
    file: prepare.yml
    apply:
      tags: [llm_gateway]
  when: not _llm_run.gateway.is_connected | default(false)
  tags: [llm_gateway]

- name: Run the gateway
  gpulab.llm._gateway:
    run: "{{ _llm_run }}"
    own: "{{ _gateway_own | default({}) }}"
    asked: "{{ _gateway_asked.results | default([]) }}"
  register: _llm_run # noqa: var-naming[no-role-prefix]
  tags: [llm_gateway]
