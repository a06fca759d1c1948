---
# Two 48 GB cards, with 15.5 GiB of one held by someone else.
# With `gpu-memory-utilization: 0.95` in `args` the plan refuses, and names the process. Without, it derives a share.
all:
  hosts:
    busy:
      llm_models:
        - name: r1
          model: /srv/models/DeepSeek-R1-Distill-Llama-8B
          gpu_count: 2
          context: 1024
