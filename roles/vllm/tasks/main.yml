---
- name: Install the toolchain
  gpulab.llm._job:
    jobs: "{{ _llm_work.jobs.vllm.toolchain }}"
    earlier: "{{ _llm_jobs }}"
  register: _llm_jobs # noqa: var-naming[no-role-prefix]

- name: Install a release from its source of packages
  gpulab.llm._job:
    jobs: "{{ _llm_work.jobs.vllm.source }}"
    earlier: "{{ _llm_jobs }}"
  register: _llm_jobs # noqa: var-naming[no-role-prefix]

- name: Build from a source tree, for these cards
  gpulab.llm._job:
    jobs: "{{ _llm_work.jobs.vllm.build }}"
    earlier: "{{ _llm_jobs }}"
  register: _llm_jobs # noqa: var-naming[no-role-prefix]

- name: Verify the binaries and the flags
  gpulab.llm._job:
    jobs: "{{ _llm_work.jobs.vllm.verify }}"
    earlier: "{{ _llm_jobs }}"
  register: _llm_jobs # noqa: var-naming[no-role-prefix]
