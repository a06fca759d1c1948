---
- name: Add unprivileged accounts
  ansible.builtin.user:
    name: "{{ item }}"
    comment: gpulab.llm  # tells `remove` that it is ours
    system: true
    home: /nonexistent
    create_home: false
    shell: /usr/sbin/nologin
  loop: "{{ _llm_work.accounts }}"

- name: Make folders
  ansible.builtin.file:
    path: "{{ item.path }}"
    state: directory
    owner: "{{ item.owner }}"
    mode: "{{ item.mode }}"
  loop: "{{ _llm_work.folders }}"
  loop_control:
    label: "{{ item.path }}"

- name: Give the account the weights that an earlier one left
  ansible.builtin.file:
    path: "{{ item.path }}"
    owner: "{{ item.owner }}"
    recurse: true
    follow: false
  loop: "{{ _llm_work.folders | rejectattr('owner', 'eq', 'root') }}"
  loop_control:
    label: "{{ item.path }}"
  when: not ansible_check_mode

- name: Install the launcher
  gpulab.llm._runtime:
    folder: "{{ _llm_work.runtime }}"
  when: _llm_work.runtime is not none
