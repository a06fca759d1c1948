---
- name: Install engines and tools
  gpulab.llm._job:
    jobs: "{{ _llm_work.installs }}"
  register: _engines_jobs
