---
- name: The least that a play can do as root
  hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Ping
      ansible.builtin.ping:
