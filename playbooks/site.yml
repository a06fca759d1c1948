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
    - name: Plan the gateway
      ansible.builtin.import_role:
        name: gpulab.llm.gateway
        tasks_from: plan.yml
      vars:
        _gateway_applying: "{{ ansible_run_tags | intersect(['all', 'llm_gateway']) | length > 0 }}"
      tags: [llm_plan, llm_gateway]

    - name: Serve the models
      block:
        - name: Serve
          ansible.builtin.import_role:
            name: gpulab.llm.serve
      always:
        - name: Deal with a failure
          when: _serve_done is not defined
          block:
            # A host that has failed takes no part in the next play, and a failed rollout has none.
            - name: Be no gateway any more
              ansible.builtin.include_role:
                name: gpulab.llm.gateway
                tasks_from: retire.yml
              when: _llm_first_plan.is_former_gateway | default(false)

            # Ansible does not count a host towards max_fail_percentage when it has failed before an `always`.
            - name: Stop the rollout
              ansible.builtin.fail:
                msg: See the error above. The hosts that come later are left as they are.
              when: llm_serial is defined

- name: Put one endpoint before the lab
  hosts: "{{ llm_hosts | default('all') }}"
  become: true
  gather_facts: false
  vars:
    ansible_pipelining: true
  tasks:
    - name: Let go of the models that have moved to a later batch of the rollout
      ansible.builtin.include_role:
        name: gpulab.llm.serve
        tasks_from: leave.yml
      when: llm_serial is defined and _serve_last_plan.leaving | default([]) | length > 0

    - name: Be the gateway
      ansible.builtin.include_role:
        name: gpulab.llm.gateway
      when: "'llm_gateway' in group_names"
      tags: [llm_gateway]

    - name: Be no gateway any more
      ansible.builtin.include_role:
        name: gpulab.llm.gateway
        tasks_from: retire.yml
      when: _llm_first_plan.is_former_gateway | default('llm_gateway' not in group_names)
      tags: [llm_gateway]
