---
- name: Take the collection off each host
  hosts: "{{ llm_hosts | default('all') }}"
  become: true
  gather_facts: false
  vars:
    ansible_pipelining: true
  tasks:
    - name: Remove units, engines, keys and accounts
      gpulab.llm._remove:
