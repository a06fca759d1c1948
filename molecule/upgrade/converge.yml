---
# Each host is a lab of its own, so it gets a run with its own inventory.
- name: Take each host over
  hosts: all
  gather_facts: false
  tasks:
    - name: Run the current site playbook
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, testlab.release, take_over, "{{ release }}"]
      delegate_to: localhost
      register: taken
      changed_when: taken.stdout != '0'
