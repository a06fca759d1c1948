---
# Two V100 16 GB on PCIe adapters. The plan chooses the sm70 fork and float16.
# On such adapters the driver can report P2P as working, and the start then hangs. It is tried again with P2P off,
# and that is remembered. `p2p: false` spares the wait.
all:
  hosts:
    volta:
      llm_models:
        - name: granite
          model: /srv/models/granite-4.1-8b-4bit
          gpus: [0, 1]
