---
# What all scenarios share. Each names its one host, and has an inventory.yml.
prerun: false
dependency:
  enabled: false
driver:
  name: default
  options:
    managed: true
ansible:
  cfg:
    defaults:
      stdout_callback: gpulab.llm.brief
      callback_result_format: yaml
      inject_facts_as_vars: false
  env:
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/collections
  playbooks:
    create: ../steps/create.yml
    converge: ../../playbooks/site.yml
    side_effect: ../steps/still_bare.yml
    destroy: ../steps/destroy.yml
provisioner:
  name: ansible
  inventory:
    links:
      hosts: inventory
verifier:
  name: testinfra
  options:
    q: true
    durations: "3"
scenario:
  test_sequence: [destroy, create, check, side_effect, converge, idempotence, verify, destroy]
