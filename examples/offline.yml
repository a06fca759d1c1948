---
# A DGX-2: 16 V100 32 GB, Ubuntu 20.04, driver R535.
# Gemma 3 overflows in float16 and answers with empty text, and a V100 has no bfloat16.
all:
  hosts:
    offline:
      llm_models:
        - name: gemma  # the plan chooses float32, on enough cards
          model: /srv/models/gemma-3-27b-it
          context: 5000

        - name: gemma-small  # no type is safe for it in vLLM on these cards
          model: /srv/models/gemma-3-1b-it
          engine: llama_cpp
          gpus: [10]
