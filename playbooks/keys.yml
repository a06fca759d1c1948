---
- name: Turn a roster into users
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Make the keys
      gpulab.llm._roster:
