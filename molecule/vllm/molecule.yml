---
platforms:
  - name: vllm
scenario:
  test_sequence: [destroy, create, check, side_effect, prepare, converge, idempotence, verify, destroy]
