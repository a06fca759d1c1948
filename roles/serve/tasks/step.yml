---
- name: Take up this host's step
  gpulab.llm._step:
    run: "{{ _llm_run }}"
    wave: "{{ _serve_wave }}"
  register: _llm_run # noqa: var-naming[no-role-prefix]

- name: Run the models
  ansible.builtin.import_role:
    name: gpulab.llm.units

- name: Keep what has answered
  gpulab.llm._commit:
    run: "{{ _llm_run }}"
  register: _llm_run # noqa: var-naming[no-role-prefix]

- name: Roll back the others
  ansible.builtin.include_role:
    name: gpulab.llm.units
  when: _llm_run.units.stops is truthy
