---
# Written by `make reference`, from plugins/plugin_utils/_config.
# The entry is not named `main`, which Ansible would check before each run. Whatever the types, that check refuses role
# parameters that are not listed, and fails on a variable that the host does not use, quoting the lines around it.
argument_specs:
  variables:
    short_description: Make a host serve its llm_models
    description: The role reads and checks these variables itself. Use it by its name alone, with no C(tasks_from).
    options:
      llm_models:
        type: list
        description: The host's own models. A host with neither list is left alone. `[]` removes our units. Weights
          stay.
        options:
          name:
            type: str
            description: Unique on the host. Letters, digits and `._-/`. The unit is `llm-NAME.service`, with `--`
              for `/`.
            required: true
          served_names:
            type: list
            description: What clients ask for, by default `name`. Several models may share a name.
          model:
            type: str
            description: A file or folder on the host (a hub cache's too), `org/repo`, or `org/repo:Q4_K_M` for
              one GGUF. `org/repo:auto` takes the most exact GGUF that fits.
            required: true
          revision:
            type: str
            description: A branch, tag or commit on the hub.
            default: main
          task:
            type: str
            description: What the model is for. The plan adds the flags that this takes. By default the model and
              its flags decide.
            choices:
              - chat
              - completion
              - embedding
              - rerank
              - classify
              - transcription
          adapters:
            type: dict
            description: LoRA adapters. It maps each name that clients ask for to a path or a hub id.
          draft:
            type: str
            description: The path or hub id of a draft model, for speculative decoding.
          speculation:
            type: raw
            description: Speculative decoding with the model's own head, or from earlier text. `auto` uses the head
              only where that is known to be faster.
            default: auto
          tool_parser:
            type: raw
            description: '`auto`, `none`, or vLLM''s name for a parser of tool calls. By default the chat template
              decides.'
            default: auto
          reasoning_parser:
            type: raw
            description: '`auto`, `none`, or the engine''s name for a parser of thoughts. With `none`, they stay
              in the answer.'
            default: auto
          engine:
            type: str
            description: By default llama.cpp for GGUF, the CPU and Pascal, and else vLLM. For llama.cpp, safetensors
              are converted once, with a projector if the model reads images.
            choices:
              - vllm
              - llama_cpp
          variant:
            type: str
            description: One release of the engine. By default the cards, the driver and the model decide.
          gpus:
            type: raw
            description: Indices as nvidia-smi shows them, UUIDs or PCI addresses mean exactly these. Part of a
              name means some of those. Or `cpu`. By default any, and the CPU on a host without cards.
          gpu_count:
            type: int
            description: How many cards to choose, by default the fewest that fit, and idle ones that a chat model
              needs for 65536 tokens.
          context:
            type: raw
            description: Tokens for one request, by default the longest that fits.
          concurrency:
            type: int
            description: Requests at once. By default 16 in vLLM, and up to 4 in llama.cpp, where each takes a whole
              context's memory.
          memory:
            type: str
            description: The budget on each card, as in `20GiB`. By default a fair share.
          dtype:
            type: str
            description: vLLM's type, by default a safe one. For a conversion, the GGUF's, as `f16`, `bf16`, `f32`
              or `q8_0`.
          kv_cache_dtype:
            type: str
            description: As the engine spells it, such as `fp8` or `q8_0`.
          p2p:
            type: raw
            description: Peer-to-peer transfers, `true` or `false`. With `auto` they are off where the driver reports
              none, or once a start has hung.
            default: auto
          listen:
            type: str
            description: An IP address. Beyond loopback it needs a key. With a gateway, the lab's models listen
              on 0.0.0.0.
            default: 127.0.0.1
          port:
            type: int
            description: From 1024 on. By default a free one from 8000.
          media_domains:
            type: list
            description: The hosts from which the engine may fetch a picture or a sound by its URL, by default none.
              `data:` URLs always work.
          args:
            type: raw
            description: The engine's own flags, as a mapping, a list or one string.
          env:
            type: dict
            description: More environment. Write `"1"` rather than `true`.
          verify:
            type: dict
            description: With `{prompt, expect}`, the first answer must hold `expect`, in any letter case.
          start_timeout:
            type: int
            description: Seconds to load and answer. By default 300 in llama.cpp, 900 in vLLM and 1800 in the fork,
              with a minute more for each 3000 MiB. A mixture of experts in vLLM gets 3600 from compute capability
              9.0 on.
          hang_timeout:
            type: int
            description: Seconds with no answer and no progress until it is restarted. 0 turns that off.
            default: 600
          systemd:
            type: dict
            description: 'Further `[Service]` settings of its unit, as in `{MemoryMax: 64G}`. They act like a drop-in.'
          hosts:
            type: list
            description: The hosts that it spans. The first one answers.
          state:
            type: str
            description: An on-demand model listens, and is loaded by a request. A stopped model is installed where
              it can be, and holds no memory.
            default: started
            choices:
              - started
              - on_demand
              - stopped
              - absent
          idle_timeout:
            type: int
            description: Seconds with no request until an on-demand model unloads. With 0, it leaves only when its
              room is needed.
            default: 900
          drain_timeout:
            type: int
            description: Seconds for which a stop or a restart waits for running requests.
            default: 120
          ignore:
            type: list
            description: Checks whose errors become warnings for this model.
      llm_lab_models:
        type: list
        description: Models that are placed over all hosts that see this variable. An entry is like one of `llm_models`,
          with two further keys. Its `gpus` cannot name single cards.
        options:
          replicas:
            type: int
            description: How many hosts run it.
            default: 1
          among:
            type: str
            description: A pattern of the hosts that may run it, as in `'!desktop'`. By default all that see the
              list.
      llm_api_key:
        type: str
        description: The key of all models, in ASCII without spaces, quotes, commas or backslashes. `false` means
          none.
      llm_api_keys:
        type: dict
        description: Keys by model name. They win over `llm_api_key`.
      llm_hf_token:
        type: str
        description: For gated and private repositories. The controller's own login is not used.
      llm_allow_from:
        type: raw
        description: Addresses and networks that may connect to its models and gateway, besides the host itself.
          By default, and with `false`, all may.
      llm_address:
        type: str
        description: The IPv4 address by which other nodes and the gateway reach this host. By default that of its
          default route.
      llm_reserved_gpus:
        type: raw
        description: Cards never to use, written like `gpus`.
      llm_power_limits:
        type: list
        description: 'Entries like `{gpus: RTX 3090, watts: 280}`. Those cards also get persistence mode.'
      llm_lending:
        type: raw
        description: The members of `groups` may borrow the cards in `gpus`, by default all, for `longest`, by default
          `7d`.
      llm_device_filter:
        type: bool
        description: Whether the kernel enforces each model's pin to its cards.
        default: true
      llm_prefix:
        type: str
        description: Holds engines and tools.
        default: /opt/gpulab
      llm_weights_dir:
        type: str
        description: Holds downloads and conversions.
        default: /var/lib/gpulab/weights
      llm_user:
        type: str
        description: The account that runs the models.
        default: gpulab
      llm_mirrors:
        type: dict
        description: Addresses for any of `python` (a simple index), `conda` (the conda-forge channel), `hub`, `github`
          and `nvidia` (the folder that holds `debian12` and the like).
      llm_engines:
        type: list
        description: Variants of your own, or changes to ours.
      llm_metrics_dir:
        type: str
        description: The folder of node_exporter's textfile collector, to get our own figures.
      llm_status_port:
        type: raw
        description: The port of the host's agent, through which a gateway reaches its models.
      llm_plan_dir:
        type: str
        description: A folder that gets each host's plan as `HOST.json`.
      llm_file_sd:
        type: str
        description: A file that gets the lab's targets for Prometheus.
      llm_build_cache:
        type: raw
        description: The folder of builds that hosts share, by default `~/.cache/gpulab/builds`. `false` turns sharing
          off.
      llm_bundle:
        type: str
        description: The folder that `bundle` fills. With it, `site` and `plan` use no network.
