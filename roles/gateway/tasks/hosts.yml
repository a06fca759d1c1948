---
- name: Exchange certificates with the hosts
  ansible.builtin.import_tasks: certificates.yml

- name: Tell the gateway its hosts
  gpulab.llm._gateway_hosts:
    gateway: "{{ _gateway_host }}"
    own: "{{ _gateway_own }}"
    asked: "{{ _gateway_asked.results }}"
  delegate_to: "{{ _gateway_host }}"
