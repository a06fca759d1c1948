---
- name: Prepare the host
  ansible.builtin.import_role:
    name: gpulab.llm.host
  tags: [llm_install]

- name: Install and download
  ansible.builtin.include_tasks:
    file: install.yml
    apply:
      tags: [llm_install]
  when: _llm_run.work.jobs is truthy
  tags: [llm_install]

- name: Go on without the models whose jobs have failed
  ansible.builtin.include_tasks: rest.yml
  when: _llm_run.held_back is truthy

- name: Run the agent
  gpulab.llm._call:
    function: service.deploy
    spec: "{{ _llm_run.work.agent }}"
  when: _llm_run.work.agent is truthy

- name: Record what is about to run
  gpulab.llm._call:
    function: apply.write_state
    text: "{{ _llm_run.work.state.text }}"
    expected: "{{ _llm_run.work.state.expected }}"
  when: _llm_run.work.state is truthy

- name: Agree on an order that keeps a replica of each name up
  gpulab.llm._waves:
    run: "{{ _llm_run }}"
  register: _llm_run # noqa: var-naming[no-role-prefix]

# Every host enters each wave up to its last, which is what keeps the waves in order.
- name: Change the units, wave by wave
  ansible.builtin.include_tasks: step.yml
  loop: "{{ range(_llm_run.waves | length) | list }}"
  loop_control:
    loop_var: _serve_wave

- name: Report what did not work
  gpulab.llm._fail:
    run: "{{ _llm_run }}"
  when: _llm_run.has_failed
  tags: [llm_install]

- name: Delete what nothing uses any more
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ _llm_run.work.prune }}"
