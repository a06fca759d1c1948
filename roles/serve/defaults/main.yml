---
# Written by `make reference`, from plugins/plugin_utils/_config.

# The host's own models. A host with neither list is left alone. `[]` removes our units. Weights stay.
# llm_models:

# Models that are placed over all hosts that see this variable. An entry is like one of `llm_models`, with two further
# keys. Its `gpus` cannot name single cards.
# llm_lab_models:

# The key of all models, in ASCII without spaces, quotes, commas or backslashes. `false` means none.
# llm_api_key:

# Keys by model name. They win over `llm_api_key`.
# llm_api_keys:

# For gated and private repositories. The controller's own login is not used.
# llm_hf_token:

# Addresses and networks that may connect to its models and gateway, besides the host itself. By default, and with
# `false`, all may.
# llm_allow_from:

# The IPv4 address by which other nodes and the gateway reach this host. By default that of its default route.
# llm_address:

# Cards never to use, written like `gpus`.
# llm_reserved_gpus:

# Entries like `{gpus: RTX 3090, watts: 280}`. Those cards also get persistence mode.
# llm_power_limits:

# The members of `groups` may borrow the cards in `gpus`, by default all, for `longest`, by default `7d`.
# llm_lending:

# Whether the kernel enforces each model's pin to its cards.
llm_device_filter: true # noqa: var-naming[no-role-prefix]

# Holds engines and tools.
llm_prefix: /opt/gpulab # noqa: var-naming[no-role-prefix]

# Holds downloads and conversions.
llm_weights_dir: /var/lib/gpulab/weights # noqa: var-naming[no-role-prefix]

# The account that runs the models.
llm_user: gpulab # noqa: var-naming[no-role-prefix]

# Addresses for any of `python` (a simple index), `conda` (the conda-forge channel), `hub`, `github` and `nvidia` (the
# folder that holds `debian12` and the like).
# llm_mirrors:

# Variants of your own, or changes to ours.
# llm_engines:

# The folder of node_exporter's textfile collector, to get our own figures.
# llm_metrics_dir:

# The port of the host's agent, through which a gateway reaches its models.
# llm_status_port:

# A folder that gets each host's plan as `HOST.json`.
# llm_plan_dir:

# A file that gets the lab's targets for Prometheus.
# llm_file_sd:

# The folder of builds that hosts share, by default `~/.cache/gpulab/builds`. `false` turns sharing off.
# llm_build_cache:

# The folder that `bundle` fills. With it, `site` and `plan` use no network.
# llm_bundle:
