---
- name: Record what is about to run
  gpulab.llm._state:
    text: "{{ _llm_work.state.text }}"
    expected: "{{ _llm_work.state.expected }}"
  when: _llm_work.state is not none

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
    mode: "0600"
  loop: "{{ _llm_work['keys'] }}"
  diff: false
  no_log: true

- name: Write units
  ansible.builtin.copy:
    dest: "{{ item.path }}"
    content: "{{ item.text }}"
    owner: root
    mode: "{{ item.mode | default('0644') }}"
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
  ansible.builtin.systemd_service:
    daemon_reload: true
  when: _llm_work.reload

- name: Forget their earlier restarts # noqa: command-instead-of-module
  ansible.builtin.command:
    argv: "{{ ['systemctl', 'reset-failed', '--'] + _llm_work.start }}"
  changed_when: false
  failed_when: false  # a new unit is not loaded yet
  when: _llm_work.start | length > 0

# Apart from the wait, which only as many hosts as there are forks can do at once.
- name: Start models # noqa: command-instead-of-module
  ansible.builtin.command:
    argv: "{{ ['systemctl', 'start', '--no-block', '--'] + _llm_work.start }}"
  changed_when: true
  when: _llm_work.start | length > 0

- name: Wait for their first answers
  gpulab.llm._start:
    units: "{{ _llm_work.start }}"
  register: _units_start
  when: _llm_work.start | length > 0
