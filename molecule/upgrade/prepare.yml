---
- name: Let the first release set the host up
  hosts: all
  gather_facts: false
  tasks:
    - name: Run its site playbook
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, testlab.release, "{{ playbook_dir }}/inventory"]
      delegate_to: localhost
      changed_when: true

    - name: Note what it has made
      ansible.builtin.shell: |
        gpulab status --json > /root/status.json
        cp -a /etc/gpulab/keys /root/keys
        touch /root/released
      become: true
      changed_when: true
