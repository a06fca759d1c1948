---
- name: Show what runs where
  hosts: "{{ llm_hosts | default('all') }}"
  gather_facts: false
  vars:
    ansible_pipelining: true
  tasks:
    - name: Ask each host
      gpulab.llm._status:
      register: _status_answer
      ignore_unreachable: true
      failed_when: false

    - name: Print the lab # noqa: run-once[task]
      gpulab.llm._status:
        answers: "{{ dict(ansible_play_hosts | zip(ansible_play_hosts | map('extract', hostvars, '_status_answer'))) }}"
      run_once: true

    - name: Fail each host that has an error
      gpulab.llm._status:
        judge: "{{ _status_answer }}"
      when: llm_strict is defined
