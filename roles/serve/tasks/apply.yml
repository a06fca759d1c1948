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

- name: Record what is about to run
  gpulab.llm._state:
    text: "{{ _serve_work.state.text }}"
    expected: "{{ _serve_work.state.expected }}"
  when: _serve_work.state is not none

- name: Run the models
  ansible.builtin.import_role:
    name: gpulab.llm.units
  vars:
    _llm_work: "{{ _serve_work }}"

- name: See what has answered
  gpulab.llm._commit:
    state: "{{ _serve_work.state.text | default('') }}"
    awaited: "{{ _serve_work.awaited }}"
    failures: "{{ _units_start.failures if _serve_work.start else {} }}"
  register: _serve_outcome

- name: Record the good units
  gpulab.llm._state:
    text: "{{ _serve_outcome.work.state.text }}"
    expected: "{{ _serve_outcome.work.state.expected }}"
  when: _serve_outcome.work.state is not none

- name: Roll back the others
  ansible.builtin.include_role:
    name: gpulab.llm.units
  vars:
    _llm_work: "{{ _serve_outcome.work }}"
  when: _serve_outcome.work.stop | length > 0

- name: Fail for what did not work
  ansible.builtin.include_tasks: fail.yml
  when: _serve_errors | length > 0
  tags: [llm_install]

- name: Delete what nothing uses any more
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ _serve_plan.work.prune }}"
