---
# For ansible-doc and docs/reference.md. None is named `main`, which Ansible would check before each run:
# the plan does that itself, takes more spellings, and prints no key.
argument_specs:
  models:
    short_description: Models
    description: Only `name` and `model` are required.
    options:
      llm_models:
        type: list
        elements: dict
        description: Undefined, it leaves the host alone. `[]` removes our units. Weights stay.
        options:
          name:
            required: true
            description: Unique on the host. Letters, digits and `._-/`. The unit is `llm-NAME.service`, with `--` for `/`.
          model:
            required: true
            description: A file or folder on the host (a hub cache's too), `org/repo`, or `org/repo:Q4_K_M` for one GGUF.
          served_names:
            type: list
            description: What clients ask for, by default `name`. Several models may share a name.
          revision:
            default: main
            description: A branch, tag or commit on the hub.
          engine:
            choices: [vllm, llama_cpp]
            description: By default llama.cpp for GGUF, the CPU and Pascal, and else vLLM. For llama.cpp, safetensors are
              converted once, text only.
          variant:
            description: A row of the engine table. By default it goes by cards, driver and model.
          gpus:
            type: raw
            description: Indices as nvidia-smi shows them, UUIDs or PCI addresses mean exactly these. Part of a name means
              some of those. Or `cpu`. By default any, and the CPU on a host without cards.
          gpu_count:
            type: int
            description: How many cards to choose, by default the fewest that fit.
          context:
            type: raw
            description: Tokens for one request, by default the longest that fits.
          concurrency:
            type: int
            description: Requests at once. By default 16 in vLLM, and 1 in llama.cpp, where each takes a whole context's memory.
          memory:
            description: The budget on each card, as in `20GiB`. By default a fair share.
          dtype:
            description: vLLM's type, by default a safe one. For a conversion, the GGUF's, as `f16`, `bf16`, `f32` or `q8_0`.
          kv_cache_dtype:
            description: As the engine spells it, such as `fp8` or `q8_0`.
          p2p:
            type: raw
            default: auto
            description: Peer-to-peer transfers, `true` or `false`. With `auto` they are off where the driver reports none, or
              once a start has hung.
          listen:
            default: 127.0.0.1
            description: An IP address. Beyond loopback it needs a key.
          port:
            type: int
            description: From 1024 on. By default a free one from 8000.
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
            description: Seconds to load and answer. By default 300 in llama.cpp, 900 in vLLM and 1800 in the fork, with a
              minute more for each 3000 MiB.
          hang_timeout:
            type: int
            default: 600
            description: Seconds with no answer and no progress until it is restarted. 0 turns that off.
          hosts:
            type: list
            description: The hosts that it spans. The first one answers.
          state:
            choices: [started, stopped, absent]
            default: started
            description: A stopped model is installed where it can be, and holds no memory.
          ignore:
            type: list
            description: Checks whose errors become warnings for this model.
  host:
    short_description: Host variables
    options:
      llm_api_key:
        description: The key of all models, in ASCII without spaces, quotes, commas or backslashes.
      llm_api_keys:
        type: dict
        description: Keys by model name. They win over `llm_api_key`.
      llm_hf_token:
        description: For gated and private repositories. The controller's own login is not used.
      llm_allow_from:
        type: list
        description: Addresses and networks that may connect, besides the host itself. By default all.
      llm_address:
        description: The IPv4 address by which other nodes and the gateway reach this host. By default that of its default route.
      llm_reserved_gpus:
        type: raw
        description: Cards never to use, written like `gpus`.
      llm_power_limits:
        type: list
        description: "Entries like `{gpus: RTX 3090, watts: 280}`. Those cards also get persistence mode."
      llm_device_filter:
        type: bool
        default: true
        description: Whether the kernel enforces each model's pin to its cards.
      llm_prefix:
        default: /opt/gpulab
        description: Holds engines and tools.
      llm_weights_dir:
        default: /var/lib/gpulab/weights
        description: Holds downloads and conversions.
      llm_user:
        default: gpulab
        description: The account that runs the models.
      llm_mirrors:
        type: dict
        description: Addresses for any of `python` (a simple index), `conda` (the conda-forge channel), `hub` and `github`.
      llm_engines:
        type: list
        description: Rows that add to the engine table, or change it.
      llm_metrics_dir:
        description: The folder of node_exporter's textfile collector, to get our own figures.
  controller:
    short_description: Files on the controller
    description: A relative path starts from the folder in which you run Ansible.
    options:
      llm_plan_dir:
        description: A folder that gets each host's plan as `HOST.json`.
      llm_file_sd:
        description: A file that gets the lab's targets for Prometheus.
      llm_build_cache:
        type: raw
        description: The folder of builds that hosts share, by default `~/.cache/gpulab/builds`. `false` turns sharing off.
      llm_bundle:
        description: The folder that `bundle` fills. With it, `site` and `plan` use no network.
  run:
    short_description: For one run
    description: Give these with `-e`.
    options:
      llm_hosts:
        default: all
        description: A pattern of hosts.
      llm_serial:
        type: raw
        description: Hosts at a time. The run then stops at its first failure.
      llm_refresh:
        description: Models whose held choices are made anew, with commas between. `llm_reserved_gpus` and `llm_power_limits`
          can be named too.
      llm_strict:
        type: bool
        default: false
        description: Whether `status` fails for a host that has an error or does not answer.
      llm_assume_gpus:
        type: list
        description: For `plan` and `bundle`, card names in place of the real cards.
      llm_bundle_weights:
        type: bool
        default: false
        description: Whether `bundle` takes in the weights of models from the hub.
      llm_bundle_plans:
        type: list
        description: Saved plans, or folders of them, that `bundle` reads in place of the hosts.
      llm_adopt_from:
        description: The file or folder that `adopt` reads.
      llm_adopt_to:
        description: The file that `adopt` writes.
      llm_adopt_overwrite:
        type: bool
        default: false
        description: Whether `adopt` may replace that file.
      llm_remove_weights:
        type: bool
        default: false
        description: Whether `remove` deletes downloads and conversions too.
