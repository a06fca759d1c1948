---
platforms:
  - name: mixed
