---
- name: Install the toolchain
  gpulab.llm._job:
    jobs: "{{ _llm_work.jobs.llama_cpp.toolchain }}"
    earlier: "{{ _llm_jobs }}"
  register: _llm_jobs # noqa: var-naming[no-role-prefix]

- name: Install a release from its source of packages
  gpulab.llm._job:
    jobs: "{{ _llm_work.jobs.llama_cpp.source }}"
    earlier: "{{ _llm_jobs }}"
  register: _llm_jobs # noqa: var-naming[no-role-prefix]

- name: Build from a source tree, for these cards
  gpulab.llm._job:
    jobs: "{{ _llm_work.jobs.llama_cpp.build }}"
    earlier: "{{ _llm_jobs }}"
  register: _llm_jobs # noqa: var-naming[no-role-prefix]

- name: Verify the flags
  gpulab.llm._job:
    jobs: "{{ _llm_work.jobs.llama_cpp.verify }}"
    earlier: "{{ _llm_jobs }}"
  register: _llm_jobs # noqa: var-naming[no-role-prefix]
