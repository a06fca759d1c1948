---
platforms:
  - name: upgrade1
  - name: upgrade2
ansible:
  playbooks:
    converge: converge.yml
scenario:
  test_sequence: [destroy, create, prepare, converge, idempotence, verify, destroy]
