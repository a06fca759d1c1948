---
# Before the first host of a rollout changes. A task with a loop of its own would print before its header.
- name: Plan each gateway
  ansible.builtin.include_tasks: plan_one.yml
  loop: "{{ groups.llm_gateway | default([]) | select('in', ansible_play_hosts_all) }}"
  loop_control:
    loop_var: _gateway_planned
  when: ansible_play_hosts_all[0] in ansible_play_batch
