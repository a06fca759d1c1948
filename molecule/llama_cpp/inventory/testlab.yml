---
all:
  hosts:
    llama_cpp:
      ansible_ssh_common_args: -F ../../build/hosts/llama_cpp/ssh_config
      ansible_python_interpreter: /usr/bin/python3
      testlab: {suite: trixie}
      llm_api_keys: {smol: sk-test-4f1d9c}
      llm_engines: [{name: cpu}]  # the quick install, for every model of the tests
      llm_models:
        - name: smol
          model: HuggingFaceTB/SmolLM2-135M-Instruct
          context: 4096
          port: 8000
          args: --threads 1  # two wait for each other on a busy machine
          verify: {prompt: "What is the capital of France?", expect: Paris}
        - name: sentence-transformers/mini
          model: sentence-transformers/all-MiniLM-L6-v2
          port: 8001
