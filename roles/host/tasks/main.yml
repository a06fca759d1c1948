---
- name: Add unprivileged accounts
  ansible.builtin.user:
    name: "{{ item }}"
    comment: gpulab.llm  # tells `remove` that it is ours
    system: true
    home: /nonexistent
    create_home: false
    shell: /usr/sbin/nologin
  loop: "{{ _llm_run.work.accounts }}"

- name: Make the folders that are missing
  ansible.builtin.file:
    path: "{{ item.path }}"
    state: directory
    owner: root
    mode: "{{ item.mode }}"
  loop: "{{ _llm_run.work.folders }}"
  loop_control:
    label: "{{ item.path }}"

- name: Install the launcher
  gpulab.llm._runtime:
    folder: "{{ _llm_run.work.runtime }}"
  when: _llm_run.work.runtime is truthy
