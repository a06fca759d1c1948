---
- name: See that the replicas before these are back
  gpulab.llm._waves:
    step: "{{ _serve_index | int }}"
  when: _serve_wave > 0

- name: Run the models
  ansible.builtin.import_role:
    name: gpulab.llm.units
  vars:
    _llm_work: "{{ _serve_step }}"

- name: See what has answered
  gpulab.llm._commit:
    state: "{{ (_serve_work if _serve_is_first else _serve_outcome).state.text | default('') }}"
    awaited: "{{ _serve_step.awaited }}"
    failures: "{{ _units_start.failures if _serve_step.start else {} }}"
    put_off: "{{ _serve_replicas[1].down if _serve_is_first and _serve_replicas | length > 1 else [] }}"
  register: _serve_outcome

- name: Record the good units
  gpulab.llm._state:
    text: "{{ _serve_outcome.state.text }}"
    expected: "{{ _serve_outcome.state.expected }}"
  when: _serve_outcome.state is not none

- name: Roll back the others
  ansible.builtin.include_role:
    name: gpulab.llm.units
  vars:
    _llm_work: "{{ _serve_outcome.rollback }}"
  when: _serve_outcome.rollback.stop | length > 0
