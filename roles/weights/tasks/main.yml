---
- name: Download and convert weights
  gpulab.llm._job:
    jobs: "{{ _llm_work.weights }}"
  when: _llm_work.weights | length > 0
