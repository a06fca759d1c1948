---
- name: Install engines and tools
  gpulab.llm._job:
    jobs: "{{ _llm_work.installs }}"
  when: _llm_work.installs | length > 0
