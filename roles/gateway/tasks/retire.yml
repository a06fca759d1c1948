---
- name: Find the gateways
  ansible.builtin.import_role:
    name: gpulab.llm.plan
    tasks_from: gateways.yml
  tags: [llm_gateway]

- name: See whether a gateway is left here
  gpulab.llm._former_gateway:
    gateways: "{{ _llm_gateways.results }}"
  register: _gateway_former
  tags: [llm_gateway]

# Not by `systemctl disable`, which reloads systemd. The timer that deletes old records stays.
- name: Keep it from starting at boot
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ _gateway_former.links }}"
  tags: [llm_gateway]

- name: Stop it
  ansible.builtin.command:
    argv: "{{ ['systemctl', 'stop', '--'] + _gateway_former.units }}"
  changed_when: true
  when: _gateway_former.units is truthy
  tags: [llm_gateway]
