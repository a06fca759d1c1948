---
platforms:
  - name: llama_cpp
