---
all:
  hosts:
    vllm:
      ansible_ssh_common_args: -F ../../build/hosts/vllm/ssh_config
      ansible_python_interpreter: /usr/bin/python3
      testlab: {suite: bookworm, old_python: true}
      llm_api_key: sk-test-c03a51
      llm_engines:
        - name: on-cpu
          based_on: stock
          source: {pip: vllm==0.32.0}  # the last release for which CPU kernels are published
          architectures: [cpu]
          env:
            VLLM_TARGET_DEVICE: cpu
            VLLM_CPU_KVCACHE_SPACE: 1
            VLLM_CPU_OMP_THREADS_BIND: nobind
            OMP_NUM_THREADS: 1
          args: --enforce-eager --dtype float32
      llm_models:
        - name: smol
          model: HuggingFaceTB/SmolLM2-135M-Instruct
          engine: vllm
          context: 512
          concurrency: 2
          state: "{{ smol_state | default('started') }}"
