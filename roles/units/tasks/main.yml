---
# One may have started since the plan, and a refusal has to come before any model stops.
- name: See that containers keep their cards
  gpulab.llm._reload:
    only_prepare: true
  when: _llm_work.reload

# Before the models, so that new clients are refused at once rather than left to wait while a model drains.
- name: Close the ports of on-demand models that move or go
  ansible.builtin.command:
    argv: "{{ ['systemctl', 'stop', '--'] + _llm_work.close }}"
  changed_when: true
  when: _llm_work.close | length > 0

# Before the files, so that cards and ports are free for their next owners, and so that after
# an interruption no model runs with settings that its files no longer show.
# Not systemd_service, which leaves a unit alone that waits between two attempts.
- name: Stop what changes or goes
  ansible.builtin.command:
    argv: "{{ ['systemctl', 'stop', '--'] + _llm_work.stop }}"
  changed_when: true
  when: _llm_work.stop | length > 0

- name: Remove what is no longer wanted
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ _llm_work.remove }}"

- name: Write API keys
  ansible.builtin.copy:
    dest: "{{ item.path }}"
    content: "{{ lookup('gpulab.llm._key_file', item.model) }}"
    owner: root
    group: "{{ item.group }}"
    mode: "{{ item.mode }}"
  loop: "{{ _llm_work['keys'] }}"
  diff: false
  no_log: true

- name: Write units
  ansible.builtin.copy:
    dest: "{{ item.path }}"
    content: "{{ item.text }}"
    owner: root
    mode: "{{ item.mode }}"
  loop: "{{ _llm_work.files }}"
  loop_control:
    label: "{{ item.path }}"

- name: Enable units at boot
  ansible.builtin.file:
    path: "{{ item.path }}"
    src: "{{ item.unit }}"
    state: link
    follow: false
    force: "{{ ansible_check_mode }}"  # where the unit has not been written
  loop: "{{ _llm_work.links }}"
  loop_control:
    label: "{{ item.path }}"

- name: Reload systemd
  gpulab.llm._reload:
  when: _llm_work.reload

- name: Start what has to wait for its memory
  ansible.builtin.command:
    argv: "{{ ['systemctl', 'restart', '--no-block', '--'] + _llm_work.queue }}"
  changed_when: true
  when: _llm_work.queue | length > 0

- name: Start models
  ansible.builtin.include_tasks: start.yml
  when: _llm_work.start | length > 0
