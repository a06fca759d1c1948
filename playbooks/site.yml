---
- name: Serve each host's models
  hosts: "{{ llm_hosts | default('all') }}"
  serial: "{{ llm_serial | default(0) }}"
  max_fail_percentage: "{{ 0 if llm_serial is defined else 100 }}"  # a rollout stops at its first failure
  become: true
  gather_facts: false
  vars:
    ansible_pipelining: true
  roles:
    - gpulab.llm.serve

- name: Put one endpoint before the lab
  hosts: "{{ llm_hosts | default('all') }}"
  become: true
  gather_facts: false
  vars:
    ansible_pipelining: true
  tasks:
    - name: Be the gateway
      ansible.builtin.include_role:
        name: gpulab.llm.gateway
      when: "'llm_gateway' in group_names"
