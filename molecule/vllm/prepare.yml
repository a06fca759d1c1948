---
- name: Install stock vLLM with the real role, without starting it
  ansible.builtin.import_playbook: ../../playbooks/site.yml
  vars:
    smol_state: stopped

- name: Give that install CPU kernels
  hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Lay them in
      ansible.builtin.script: cpu_kernels.sh
      changed_when: true
