---
platforms:
  - name: volta
