---
all:
  hosts:
    upgrade1:
      ansible_ssh_common_args: -F ../../build/hosts/upgrade1/ssh_config
      ansible_python_interpreter: /usr/bin/python3
      testlab: {suite: bookworm, lab: mixed}
      release: eda666f
      llm_api_keys: {chat: sk-test-chat, smol: sk-test-smol}
      llm_gateway_api_key: sk-test-gateway
      llm_power_limits: [{gpus: [1], watts: 280}]
      llm_metrics_dir: /var/lib/misc
      llm_engines:
        - {name: stock, source: {path: /opt/stand-in/engine}}
        - {name: cuda12, source: {path: /opt/stand-in/engine}}
      llm_models:
        - {name: chat, model: /srv/models/Qwen3-8B, served_names: [chat, org/chat], listen: 0.0.0.0}
        - {name: coder, model: /srv/models/Llama-8B-Q4_K_M.gguf, gpus: [0], port: 9000}
        - name: smol
          model: HuggingFaceTB/SmolLM2-135M-Instruct
          # The first release fails on a mirror that describes one commit of `main` and holds another.
          revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
          gpus: cpu
          context: 512
        - {name: spare, model: /srv/models/Qwen3-0.6B, gpus: [2], state: stopped}
  children:
    llm_gateway:
      hosts:
        upgrade1:
