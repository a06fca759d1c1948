---
# The smallest real thing, and what `make demo` runs. No card is needed.
all:
  hosts:
    demo:
      llm_models:
        - name: smol
          model: HuggingFaceTB/SmolLM2-135M-Instruct
          gpus: cpu
