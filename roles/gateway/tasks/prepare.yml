---
- name: See what the gateway lacks
  gpulab.llm._gateway_work:
  register: _llm_run # noqa: var-naming[no-role-prefix]

- name: Install it
  ansible.builtin.include_tasks:
    file: install.yml
    apply:
      tags: [llm_gateway]
  when: _llm_run.work.summary is truthy

- name: Exchange certificates with the hosts
  ansible.builtin.import_tasks: certificates.yml
  vars:
    _gateway_host: "{{ inventory_hostname }}"
