---
platforms:
  - name: day_two
