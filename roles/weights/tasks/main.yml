---
- name: Download and convert weights
  gpulab.llm._job:
    jobs: "{{ _llm_work.weights }}"
    held_back: "{{ _llm_held_back }}"
  register: _weights_jobs
