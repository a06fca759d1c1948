---
- name: Get the gateway's certificate
  gpulab.llm._gateway_key:
    gateway: "{{ _gateway_host }}"
  delegate_to: "{{ _gateway_host }}"
  register: _gateway_own

# Delegated, so that hosts outside --limit take part too.
- name: Hand it to each host, and get the host's
  gpulab.llm._call:
    function: service.trust
    gateway: "{{ _gateway_host }}"
    certificate: "{{ _gateway_own.certificate }}"
  delegate_to: "{{ item }}"
  loop: "{{ _gateway_own.ask | default([]) }}"  # the role may be under a `when`
  register: _gateway_asked
  ignore_unreachable: true
  failed_when: false
