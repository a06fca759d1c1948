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

    - name: Take its models off the list for Prometheus
      gpulab.llm._targets:
        targets: []
      when: llm_file_sd | default('') is truthy
