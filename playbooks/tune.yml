---
- name: Measure the fastest settings for one model
  hosts: "{{ llm_hosts | default('all') }}"
  become: true
  gather_facts: false
  vars:
    ansible_pipelining: true
  tasks:
    - name: Survey the host
      gpulab.llm._survey:
        purpose: site
      register: _llm_run

    - name: Tune
      gpulab.llm._tune:
        run: "{{ _llm_run }}"
