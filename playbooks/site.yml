---
- name: Plan the gateway, and give it its users
  hosts: "{{ llm_hosts | default('all') }}"
  any_errors_fatal: true
  gather_facts: false
  vars:
    ansible_pipelining: true
  tasks:
    - name: End here, but for a gateway
      ansible.builtin.meta: end_host
      when: "'llm_gateway' not in group_names"
      tags: [always]

    - name: Plan the gateway
      ansible.builtin.import_role:
        name: gpulab.llm.gateway
        tasks_from: users.yml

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

        - name: End here, as nothing has failed
          ansible.builtin.meta: end_host
      always:
        - name: Deal with a failure
          ansible.builtin.include_role:
            name: gpulab.llm.serve
            tasks_from: failed.yml

- name: Put one endpoint before the lab
  hosts: "{{ llm_hosts | default('all') }}"
  become: true
  gather_facts: false
  vars:
    ansible_pipelining: true
  tasks:
    - name: End here, unless there is a gateway or a move
      ansible.builtin.meta: end_host
      when: _llm_run.is_finished | default(false)

    - name: Be the gateway
      ansible.builtin.include_role:
        name: gpulab.llm.gateway
      when: "'llm_gateway' in group_names"
      tags: [llm_gateway]

    - name: End here, if that was all
      ansible.builtin.meta: end_host
      when: _llm_run.is_finished | default(false)

    - name: Let go of the models that had to wait for a later batch, or for the gateway
      ansible.builtin.include_role:
        name: gpulab.llm.serve
        tasks_from: leave.yml
      when: _llm_run.leaving is truthy

    - name: Be no gateway any more
      ansible.builtin.include_role:
        name: gpulab.llm.gateway
        tasks_from: retire.yml
      when: _llm_run.is_former_gateway | default(true)
      tags: [llm_gateway]
