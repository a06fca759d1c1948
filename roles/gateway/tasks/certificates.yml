---
- name: Get the gateway's certificate
  gpulab.llm._gateway_key:
    gateway: "{{ _gateway_host }}"
  delegate_to: "{{ _gateway_host }}"
  register: _gateway_own
  ignore_unreachable: "{{ _gateway_host != inventory_hostname }}"

# Delegated, so that hosts outside --limit take part too.
- name: Hand it to each host, and get the host's
  gpulab.llm._certificates:
    gateway: "{{ _gateway_host }}"
    certificate: "{{ _gateway_own.certificate | default('') }}"
  delegate_to: "{{ item }}"
  loop: "{{ groups['all'] | sort }}"
  when: item == _gateway_host or 'llm_models' in hostvars[item] or 'llm_lab_models' in hostvars[item]
  register: _gateway_asked
  ignore_unreachable: true
  failed_when: false
