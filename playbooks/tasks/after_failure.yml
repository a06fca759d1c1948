---
# A host that has failed takes no part in the next play, and a failed rollout has none.
- name: Have the gateway follow what is deployed
  ansible.builtin.include_role:
    name: gpulab.llm.gateway
  vars:
    _gateway_only_if_set_up: "{{ _gateway_host != inventory_hostname or _serve_outcome is not defined }}"
    _gateway_candidates: "{{ ansible_play_hosts_all if llm_serial is defined else [inventory_hostname] }}"
  loop: "{{ groups.llm_gateway | default([]) | intersect(_gateway_candidates) }}"
  loop_control:
    loop_var: _gateway_host

# Ansible does not count a host towards max_fail_percentage when it has failed before an `always`.
- name: Stop the rollout
  ansible.builtin.fail:
    msg: See the error above. The hosts that come later are left as they are.
  when: llm_serial is defined
