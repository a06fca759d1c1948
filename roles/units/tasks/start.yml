---
# Apart from the wait, which only as many hosts as there are forks can do at once.
- name: Start models
  gpulab.llm._start:
    units: "{{ _llm_work.start }}"
  register: _units_begun

- name: Wait for their first answers
  gpulab.llm._start:
    units: "{{ _llm_work.start }}"
    began: "{{ _units_begun.began }}"
  register: _units_start
