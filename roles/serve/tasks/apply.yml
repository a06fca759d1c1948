---
- name: Make the changes
  vars:
    _llm_work: "{{ _serve_plan.work }}"
  block:
    - name: Prepare the host
      ansible.builtin.import_role:
        name: gpulab.llm.host

    - name: Install the engines
      ansible.builtin.import_role:
        name: gpulab.llm.engines

    - name: Get the weights
      ansible.builtin.import_role:
        name: gpulab.llm.weights

    - name: Run the models
      ansible.builtin.import_role:
        name: gpulab.llm.units

- name: See what has answered
  gpulab.llm._settle:
    pending: "{{ _serve_plan.work.pending }}"
    failures: "{{ _units_start.failures | default({}) }}"
  register: _serve_outcome

- name: Record the good units, and roll back the others
  ansible.builtin.import_role:
    name: gpulab.llm.units
  vars:
    _llm_work: "{{ _serve_outcome.work }}"

- name: Fail for the models that did not start
  ansible.builtin.fail:
    msg: "{{ (_serve_outcome.failures + _serve_outcome.work.summary + _serve_again) | join('\n') }}"
  vars:
    _serve_again: "{{ (_units_start.failures | default({})).values() | map('regex_replace', '^', 'Then: ') | list }}"
  when: _serve_outcome.failures | length > 0

- name: Delete what nothing uses any more
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ _serve_plan.work.prune }}"
