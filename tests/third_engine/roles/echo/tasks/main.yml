---
- name: Install Echo
  gpulab.llm._job:
    jobs: "{{ _llm_work.jobs.echo.source }}"
    earlier: "{{ _llm_jobs }}"
  register: _llm_jobs

- name: Verify its flags
  gpulab.llm._job:
    jobs: "{{ _llm_work.jobs.echo.verify }}"
    earlier: "{{ _llm_jobs }}"
  register: _llm_jobs
