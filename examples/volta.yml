---
# This host has two 16 GB V100s on PCIe adapters. The plan chooses vLLM's sm70 fork and float16.
# On such adapters, the driver can report that peer-to-peer transfers work when they do not, and the start then hangs.
# The model is tried again with those transfers off, and that choice is saved. Set `p2p: false` to skip the wait.
all:
  hosts:
    volta:
      llm_models:
        - name: granite
          model: /srv/models/granite-4.1-8b-4bit
          gpus: [0, 1]
