---
- name: Let each release set its host up
  hosts: all
  gather_facts: false
  tasks:
    - name: Run its site playbook
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, testlab.release, set_up, "{{ release }}"]
      delegate_to: localhost
      changed_when: true

    - name: Note what it has made
      ansible.builtin.shell: |
        gpulab status --json > /root/status.json
        cp -a /etc/gpulab/keys /root/keys
        cp /var/lib/gpulab/state.json /root
        touch /root/released
      become: true
      changed_when: true

    - name: Note the usage
      ansible.builtin.shell: gpulab usage --json --by day > /root/usage.json
      become: true
      changed_when: true
      when: llm_gateway_users is defined
