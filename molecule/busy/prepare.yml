---
- name: Let someone else hold 15.5 GiB of card 0
  hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Start a training job
      ansible.builtin.command:
        argv:
          - systemd-run
          - --unit=training
          - --working-directory=/opt/simulation
          - python3
          - -Bc
          - from simulation.engine import *; hold(visible_cards()[0], int(15.5 * GIB)); time.sleep(3600)
      changed_when: true
