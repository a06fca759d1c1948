---
# A task that prints its progress is included rather than given a `when`, so that its header comes first.
- name: Prepare the host
  ansible.builtin.import_role:
    name: gpulab.llm.host
  vars:
    _llm_work: "{{ _serve_plan.work }}"
  tags: [llm_install]

- name: Install and download
  ansible.builtin.include_tasks:
    file: install.yml
    apply:
      tags: [llm_install]
  vars:
    _llm_work: "{{ _serve_plan.work }}"
  when: _serve_plan.work.jobs | length > 0
  tags: [llm_install]

- name: Go on without the models whose jobs have failed
  ansible.builtin.include_tasks: rest.yml
  when: _serve_jobs.held_back | length > 0

- name: Run the agent
  gpulab.llm._service:
    spec: "{{ _serve_work.agent }}"
  when: _serve_work.agent is not none

- name: Record what is about to run
  gpulab.llm._state:
    text: "{{ _serve_work.state.text }}"
    expected: "{{ _serve_work.state.expected }}"
  when: _serve_work.state is not none

- name: Tell the other hosts which replicas go down
  ansible.builtin.set_fact:
    _serve_replicas: "{{ _serve_work.steps | map(attribute='replicas') | list }}"

- name: Agree on an order that keeps a replica of each name up
  gpulab.llm._waves:
  register: _serve_waves

- name: Change the units, wave by wave
  ansible.builtin.include_tasks: wave.yml
  loop: "{{ range(_serve_waves.steps | length) | list }}"
  loop_control:
    loop_var: _serve_wave

- name: Fail for what did not work
  ansible.builtin.include_tasks: fail.yml
  when: _serve_errors | length > 0
  tags: [llm_install]

- name: Delete what nothing uses any more
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ _serve_plan.work.prune }}"
