---
- name: See whether a gateway is left here
  gpulab.llm._former_gateway:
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
  when: _gateway_former.units | length > 0
  tags: [llm_gateway]
