---
- name: Destroy
  hosts: all
  gather_facts: false
  tasks:
    - name: Remove the host
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, testlab, down, "{{ inventory_hostname }}"]
      delegate_to: localhost
      changed_when: true
