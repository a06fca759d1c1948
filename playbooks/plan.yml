---
- name: Plan the gateway
  hosts: "{{ llm_hosts | default('all') }}"
  any_errors_fatal: true
  gather_facts: false
  vars:
    ansible_pipelining: true
  tasks:
    - name: End here, but for a gateway
      ansible.builtin.meta: end_host
      when: "'llm_gateway' not in group_names"

    - name: Plan the gateway
      ansible.builtin.import_role:
        name: gpulab.llm.gateway
        tasks_from: plan.yml

- name: Show each host's plan
  hosts: "{{ llm_hosts | default('all') }}"
  gather_facts: false
  vars:
    ansible_pipelining: true  # so that not even a temporary folder is left on the host
  tasks:
    - name: Plan
      ansible.builtin.import_role:
        name: gpulab.llm.plan
