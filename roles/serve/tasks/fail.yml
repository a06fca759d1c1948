---
- name: Report what did not work
  gpulab.llm._fail:
    errors: "{{ _serve_installs.errors + _serve_weights.errors + _serve_outcome.errors + _serve_again }}"
  vars:
    _serve_rollbacks: "{{ _units_start.failures if _serve_outcome.work.start else {} }}"
    _serve_again: "{{ _serve_rollbacks.values() | map('regex_replace', '^', 'After the rollback, ') | list }}"
