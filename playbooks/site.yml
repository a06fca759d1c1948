---
- name: Serve each host's models
  hosts: "{{ llm_hosts | default('all') }}"
  serial: "{{ llm_serial | default(0) }}"
  max_fail_percentage: "{{ 0 if llm_serial is defined else 100 }}"  # a rollout stops at its first failure
  become: true
  gather_facts: false
  vars:
    ansible_pipelining: true
  tasks:
    - name: Serve the models
      block:
        - name: Serve
          ansible.builtin.import_role:
            name: gpulab.llm.serve
      always:
        - name: Deal with a failure
          ansible.builtin.include_tasks: tasks/after_failure.yml
          when: _serve_done is not defined

- name: Put one endpoint before the lab
  hosts: "{{ llm_hosts | default('all') }}"
  become: true
  gather_facts: false
  vars:
    ansible_pipelining: true
  tasks:
    - name: Be the gateway
      ansible.builtin.include_role:
        name: gpulab.llm.gateway
      when: "'llm_gateway' in group_names"
      tags: [llm_gateway]
