---
- name: Download, drain and install, which can take a quarter of an hour
  gpulab.llm._driver:
    step: install
  register: _driver_done

- name: Reboot
  ansible.builtin.reboot:
    reboot_timeout: 1800
  when: _driver_done.reboots

- name: See that the driver answers
  gpulab.llm._driver:
    step: confirm
    version: "{{ _driver_done.version }}"
  when: _driver_done.waits

- name: Start the models
  gpulab.llm._start:
    units: "{{ _driver_done.units }}"
  register: _driver_began
  when: _driver_done.waits and _driver_done.units | length > 0

- name: Wait until each has answered
  gpulab.llm._start:
    units: "{{ _driver_done.units }}"
    began: "{{ _driver_began.began }}"
  register: _driver_started
  when: _driver_began.began is defined

- name: Report those that have not
  gpulab.llm._fail:
    errors: "{{ _driver_started.failures.values() | list + [_driver_way_back] }}"
    rollbacks: {}
  vars:
    _driver_way_back: The later hosts are left as they are. To go back, name the earlier branch in `llm_driver_branch`.
  when: _driver_started.failures | default({}) | length > 0

- name: Note that the change is finished
  gpulab.llm._driver:
    step: finish
  when: _driver_done.waits
