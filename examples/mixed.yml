---
# This host has a 32 GB V100 at index 0 and two RTX 3090s, under driver R580.
# If you start the engines by hand, llama.cpp takes the fastest card as its device 0, and vLLM then finds a 3090 full.
# The plan would choose the same cards without the two `gpus` lines.
all:
  hosts:
    mixed:
      llm_api_key: "{{ vault_llm_api_key }}"
      llm_models:
        - name: coder
          model: /srv/models/Qwen3.6-27B-Q4_K_M.gguf
          served_names: [qwen3.6]
          gpus: V100
          context: 150000
          kv_cache_dtype: q4_0
          listen: "0.0.0.0"
          port: 3000
          args: -ngl 99 --flash-attn on -np 1 --no-mmap --spec-type draft-mtp --spec-draft-n-max 2

        - name: chat
          model: /srv/models/Qwen3.6-27B-AWQ
          served_names: [qwen3.6]
          gpus: [1, 2]
          context: 155144
          concurrency: 32
          listen: "0.0.0.0"
          port: 3001
          args:
            gpu-memory-utilization: 0.85
            speculative-config: {method: qwen3_next_mtp, num_speculative_tokens: 4}
            tool-call-parser: qwen3_coder
            enable-auto-tool-choice: true
            limit-mm-per-prompt: {image: 30, video: 0}
            allowed-local-media-path: /home/admin/pictures
            block-size: 16
