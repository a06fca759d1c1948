---
# This is the smallest inventory that serves a real model, and it needs no card. `make demo` runs it.
all:
  hosts:
    demo:
      llm_models:
        - name: smol
          model: HuggingFaceTB/SmolLM2-135M-Instruct
          gpus: cpu
          variant: cpu  # it installs in seconds. Without this line, a faster llama.cpp is built for this CPU
