---
all:
  hosts:
    volta:
      ansible_ssh_common_args: -F ../../build/hosts/volta/ssh_config
      ansible_python_interpreter: /usr/bin/python3
      testlab: {suite: trixie, lab: volta}
      llm_engines:
        - {name: sm70, source: {path: /opt/stand-in/engine}}
