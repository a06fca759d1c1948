---
# A task that prints its progress is included rather than given a `when`, so that its header comes first.
- name: Prepare the host
  ansible.builtin.import_role:
    name: gpulab.llm.host
  vars:
    _llm_work: "{{ _serve_plan.work }}"

- name: Install the engines
  ansible.builtin.include_role:
    name: gpulab.llm.engines
  vars:
    _llm_work: "{{ _serve_plan.work }}"
  when: _serve_plan.work.installs | length > 0

- name: Get the weights
  ansible.builtin.include_role:
    name: gpulab.llm.weights
  vars:
    _llm_work: "{{ _serve_plan.work }}"
    _llm_held_back: "{{ _serve_installs.held_back }}"
  when: _serve_plan.work.weights | length > 0

- name: Go on without the models whose jobs have failed
  ansible.builtin.include_tasks: rest.yml
  when: _serve_held_back | length > 0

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
  gpulab.llm._settle:
    pending: "{{ _serve_work.pending }}"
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
  when: _serve_held_back | length > 0 or _serve_outcome.errors | length > 0

- name: Delete what nothing uses any more
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ _serve_plan.work.prune }}"
