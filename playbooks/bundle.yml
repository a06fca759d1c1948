---
- name: Collect what each host would download
  hosts: "{{ llm_hosts | default('all') }}"
  gather_facts: false
  vars:
    ansible_pipelining: true
  tasks:
    - name: Plan
      gpulab.llm._plan:
        bundling: true
      register: _bundle_plan
      when: llm_bundle_plans is not defined

    - name: Collect
      gpulab.llm._bundle:
        plan: "{{ _bundle_plan.plan }}"
      when: _bundle_plan.plan is defined

- name: Collect what the saved plans list
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Collect
      gpulab.llm._bundle:
      when: llm_bundle_plans is defined
