---
# This host is a DGX-2 with sixteen 32 GB V100s, Ubuntu 20.04 and driver R535.
# Gemma 3 overflows in float16 and then answers with empty text, and a V100 does not support bfloat16.
all:
  hosts:
    offline:
      llm_models:
        - name: gemma  # The plan chooses float32, and enough cards to hold it.
          model: /srv/models/gemma-3-27b-it
          context: 5000

        - name: gemma-small  # On these cards, vLLM has no safe data type for this one.
          model: /srv/models/gemma-3-1b-it
          engine: llama_cpp
          gpus: [10]
