---
- name: Check mode has left the host as it was
  hosts: all
  gather_facts: false
  tasks:
    - name: Look for anything of ours
      ansible.builtin.command: find /etc /opt /var /home -name '*gpulab*' -o -name 'llm[-.]*'
      become: true
      register: found
      changed_when: false
      failed_when: found.stdout != ''

    - name: Look for our account
      ansible.builtin.command: getent passwd gpulab
      register: account
      changed_when: false
      failed_when: account.rc == 0
