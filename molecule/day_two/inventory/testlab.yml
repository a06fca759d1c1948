---
all:
  hosts:
    day_two:
      ansible_ssh_common_args: -F ../../build/hosts/day_two/ssh_config
      ansible_python_interpreter: /usr/bin/python3
      testlab: {suite: bookworm, lab: mixed, old_python: true}
      llm_api_keys: {b: sk-test-5e1a08}
      llm_power_limits: [{gpus: RTX 3090, watts: 280}]
      llm_engines:
        - {name: stock, source: {path: /opt/stand-in/engine}}
        - {name: stock-cu12, source: {path: /opt/stand-in/engine}}
        - {name: cuda12, source: {path: /opt/stand-in/engine}}
      llm_models:
        - {name: old, model: /srv/models/Llama-8B-Q4_K_M.gguf, gpus: [0], port: 9000}
        - {name: a, model: /srv/models/Qwen3-8B, gpus: [1], port: 9001}
        - {name: b, model: /srv/models/Qwen3-8B, gpus: [2], port: 9002}
