---
all:
  hosts:
    mixed:
      ansible_ssh_common_args: -F ../../build/hosts/mixed/ssh_config
      ansible_python_interpreter: /usr/bin/python3
      testlab: {suite: bookworm, lab: mixed, old_python: true}
      vault_llm_api_key: sk-test-77b2e0
      llm_engines:
        - {name: stock, source: {path: /opt/stand-in/engine}, env: {STANDIN_SECONDS: 8}}
        - {name: cuda12, source: {path: /opt/stand-in/engine}, env: {STANDIN_SECONDS: 8}}
