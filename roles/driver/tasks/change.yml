---
- name: Download, drain and install, which can take a quarter of an hour
  gpulab.llm._driver:
    step: install
  register: _driver_done

- name: Reboot
  ansible.builtin.reboot:
    reboot_timeout: 1800
  when: _driver_done.reboots

- name: Bring the models back
  when: _driver_done.waits
  block:
    - name: See that the driver answers
      gpulab.llm._driver:
        step: confirm
        version: "{{ _driver_done.version }}"

    - name: Start the models, and wait until each has answered
      gpulab.llm._driver_starts:
        units: "{{ _driver_done.units }}"
      when: _driver_done.units is truthy

    - name: Note that the change is finished
      gpulab.llm._driver:
        step: finish
