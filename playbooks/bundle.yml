---
- name: Collect what each host would download
  hosts: "{{ llm_hosts | default('all') }}"
  gather_facts: false
  vars:
    ansible_pipelining: true
  tasks:
    - name: Plan
      ansible.builtin.include_role:
        name: gpulab.llm.plan
      vars:
        _llm_purpose: bundle
      when: llm_bundle_plans is not defined

    - name: Collect
      gpulab.llm._bundle:
        plan: "{{ _llm_run.document }}"
      when: _llm_run.document | default(none) is truthy

- name: Collect what the saved plans list
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Collect
      gpulab.llm._bundle:
      when: llm_bundle_plans is defined
