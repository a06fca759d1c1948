---
- name: Turn launch commands into inventory
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Adopt
      gpulab.llm._adopt:
