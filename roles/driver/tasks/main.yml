---
- name: Choose the driver
  gpulab.llm._driver:
    step: plan
  register: _driver_plan

- name: Change it
  ansible.builtin.include_tasks: change.yml
  when: _driver_plan.has_work
