---
# Before the first host of a rollout changes. An error stops every host.
- name: Plan the gateway # noqa: run-once[task]
  gpulab.llm._gateway_plan:
    gateway: "{{ item }}"
  delegate_to: "{{ item }}"
  become: true
  loop: "{{ groups.llm_gateway | default([]) | select('in', ansible_play_hosts_all) }}"
  when: ansible_play_hosts_all[0] in ansible_play_batch
  run_once: true
