---
all:
  hosts:
    busy:
      ansible_ssh_common_args: -F ../../build/hosts/busy/ssh_config
      ansible_python_interpreter: /usr/bin/python3
      testlab: {suite: bookworm, lab: busy}
      llm_engines:
        - {name: stock, source: {path: /opt/stand-in/engine}, env: {STANDIN_SECONDS: 1}}
