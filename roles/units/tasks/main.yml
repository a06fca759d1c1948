---
# One may have started since the plan, and a refusal has to come before any model stops.
- name: See that containers keep their cards
  gpulab.llm._call:
    function: apply.reload_systemd
    only_prepare: true
  when: _llm_run.units.reload

# Before the files, so that cards and ports are free for their next owners, and so that after
# an interruption no model runs with settings that its files no longer show.
# Not systemd_service, which leaves a unit alone that waits between two attempts.
- name: Stop what changes or goes
  ansible.builtin.command:
    argv: "{{ ['systemctl', 'stop', '--'] + item }}"
  changed_when: true
  loop: "{{ _llm_run.units.stops }}"

- name: Remove what is no longer wanted
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ _llm_run.units.remove }}"

- name: Write API keys
  gpulab.llm._keys:
    files: "{{ _llm_run.units['keys'] }}"
  when: _llm_run.units['keys'] is truthy

- name: Write units
  ansible.builtin.copy:
    dest: "{{ item.path }}"
    content: "{{ item.text }}"
    owner: root
    mode: "{{ item.mode }}"
  loop: "{{ _llm_run.units.files }}"
  loop_control:
    label: "{{ item.path }}"

- name: Enable units at boot
  ansible.builtin.file:
    path: "{{ item.path }}"
    src: "{{ item.unit }}"
    state: link
    follow: false
    force: "{{ ansible_check_mode }}"  # where the unit has not been written
  loop: "{{ _llm_run.units.links }}"
  loop_control:
    label: "{{ item.path }}"

- name: Reload systemd
  gpulab.llm._call:
    function: apply.reload_systemd
  when: _llm_run.units.reload

- name: Start what has to wait for its memory
  ansible.builtin.command:
    argv: "{{ ['systemctl', 'restart', '--no-block', '--'] + _llm_run.units.queue }}"
  changed_when: true
  when: _llm_run.units.queue is truthy

# Apart from the wait, which only as many hosts as there are forks can do at once.
- name: Start models
  gpulab.llm._start:
    run: "{{ _llm_run }}"
  register: _llm_run # noqa: var-naming[no-role-prefix]

- name: Wait for their first answers
  gpulab.llm._wait:
    run: "{{ _llm_run }}"
  register: _llm_run # noqa: var-naming[no-role-prefix]
