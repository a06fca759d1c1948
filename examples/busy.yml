---
# This host has two 48 GB cards, and another process holds 15.5 GiB of one of them.
# The plan works out what share of the cards the model can take. If you put `gpu-memory-utilization: 0.95` in `args`,
# the plan refuses it and names the other process.
all:
  hosts:
    busy:
      llm_models:
        - name: r1
          model: /srv/models/DeepSeek-R1-Distill-Llama-8B
          gpu_count: 2
          context: 32768
