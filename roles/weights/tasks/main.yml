---
- name: Install the hub client and the converter
  gpulab.llm._job:
    jobs: "{{ _llm_work.jobs.weights.toolchain }}"
    earlier: "{{ _llm_jobs }}"
  register: _llm_jobs # noqa: var-naming[no-role-prefix]

- name: Download and convert weights
  gpulab.llm._job:
    jobs: "{{ _llm_work.jobs.weights.weights }}"
    earlier: "{{ _llm_jobs }}"
  register: _llm_jobs # noqa: var-naming[no-role-prefix]
