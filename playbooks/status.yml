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

    - name: Print the lab # noqa: run-once[task]
      gpulab.llm._status_table:
        answers: _status_answer
      run_once: true

    - name: Fail each host that has an error
      gpulab.llm._strict:
        errors: "{{ _status_answer.errors }}"
      when: _status_answer.errors > 0
