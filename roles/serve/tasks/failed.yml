---
# A host that has failed takes no part in the next play, and a failed rollout has none.
- name: Be no gateway any more
  ansible.builtin.include_role:
    name: gpulab.llm.gateway
    tasks_from: retire.yml
  when: _llm_run.is_former_gateway | default(true)

# Ansible does not count a host towards max_fail_percentage when it has failed before an `always`.
- name: Stop the rollout
  ansible.builtin.fail:
    msg: See the error above. The hosts that come later are left as they are.
  when: llm_serial is defined
