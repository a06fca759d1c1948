---
- name: Cut the host off
  hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Take away its route, its name server and its certificates
      ansible.builtin.shell: ip route del default && rm /etc/resolv.conf /etc/ssl/certs/ca-certificates.crt
      changed_when: true

- name: Make its bundle
  ansible.builtin.import_playbook: ../../playbooks/bundle.yml
