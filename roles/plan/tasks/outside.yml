---
- name: Survey the lab's other hosts # noqa: run-once[task]
  gpulab.llm._lab_survey:
    host: "{{ item }}"
    purpose: "{{ _llm_run.purpose }}"
  delegate_to: "{{ item }}"
  loop: "{{ _llm_lab.ask }}"
  run_once: true
  register: _plan_asked
  ignore_unreachable: true
  failed_when: false

- name: Place the lab's models # noqa: run-once[task]
  gpulab.llm._place:
    purpose: "{{ _llm_run.purpose }}"
    asked: "{{ _plan_asked.results }}"
  run_once: true
  register: _llm_lab # noqa: var-naming[no-role-prefix]
