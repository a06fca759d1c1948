---
- name: Create
  hosts: all
  gather_facts: false
  tasks:
    - name: Boot the host
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, testlab.scenario, "{{ inventory_hostname }}", "{{ testlab | to_json }}"]
      delegate_to: localhost
      changed_when: true
