---
all:
  hosts:
    upgrade2:
      ansible_ssh_common_args: -F ../../build/hosts/upgrade2/ssh_config
      ansible_python_interpreter: /usr/bin/python3
      testlab: {suite: bookworm, lab: mixed}
      release: de3ff43
      llm_api_key: sk-test-models
      llm_gateway_api_key: sk-test-gateway
      llm_gateway_users:
        - {name: course, key: sk-test-course, models: [chat, sleepy], max_requests: 4, expires: 2999-01-01}
        - {name: gone, key: sk-test-gone, expires: 2020-01-01}
        - {name: slow, key: sk-test-slow, requests_per_minute: 1}
      llm_power_limits: [{gpus: [1], watts: 280}]
      llm_metrics_dir: /var/lib/misc
      llm_engines:
        - {name: stock, source: {path: /opt/stand-in/engine}}
        - {name: cuda12, source: {path: /opt/stand-in/engine}}
      llm_models:
        - {name: coder, model: /srv/models/Llama-8B-Q4_K_M.gguf, gpus: [0], port: 9000}
        - {name: spare, model: /srv/models/Qwen3-0.6B, gpus: [2], state: stopped}
      llm_lab_models:
        - {name: chat, model: /srv/models/Qwen3-8B, served_names: [chat, org/chat], gpus: 3090}
        - {name: sleepy, model: /srv/models/Qwen3-0.6B, gpus: 3090, state: on_demand}
  children:
    llm_gateway:
      hosts:
        upgrade2:
