---
- name: See what the gateway lacks
  gpulab.llm._gateway_work:
  register: _gateway_lacks
  tags: [llm_gateway]

- name: Install it
  ansible.builtin.include_tasks:
    file: install.yml
    apply:
      tags: [llm_gateway]
  when: _gateway_lacks.work.summary | length > 0
  tags: [llm_gateway]

- name: Exchange certificates with the hosts
  ansible.builtin.import_tasks: certificates.yml
  vars:
    _gateway_host: "{{ inventory_hostname }}"
  tags: [llm_gateway]

- name: Run the gateway
  gpulab.llm._gateway:
    gateway: "{{ inventory_hostname }}"
    own: "{{ _gateway_own }}"
    answers: "{{ _gateway_asked.results }}"
    replaces: "{{ _gateway_lacks.forwarded_by_nginx }}"
  tags: [llm_gateway]
