"""What vLLM makes of one model. This uses its private API, and follows the order of a real start."""

import contextlib
import copy
import functools
import importlib.util
import json
import re
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

from .card import join_groups, on_meta

# As the plan sets them.
SEQUENCES, BATCHED_TOKENS = 16, 4096
CONTEXTS = (4096, 32768)
_FIRST_LAYERS = 6  # they hold each kind of attention


def said(failure: BaseException) -> str:
    text = re.sub(r"/tmp\S*?/model|0x[0-9a-f]+", "...", " ".join(str(failure).split()))
    text = re.sub(r"^1 validation error for \w+ Value error, | \[type=value_error.*", "", text)
    return f"{type(failure).__name__}: {text}"[:160]


def without_remote_code(files: Mapping[str, Any]) -> tuple[dict[str, Any], bool]:
    """A model's own code is not at hand. Where vLLM needs it for the config, a class that only holds keys stands in."""
    from transformers import CONFIG_MAPPING, AutoConfig, PretrainedConfig

    def plain(config: dict[str, Any]) -> dict[str, Any]:
        return {k: plain(v) if isinstance(v, dict) else v for k, v in config.items() if k != "auto_map"}

    def hold(self: Any, **keys: Any) -> None:
        vars(self).update(keys)  # its own checks read some before it has set them
        PretrainedConfig.__init__(self, **keys)
        if "block_configs" in keys:
            self.block_configs = json.loads(json.dumps(keys["block_configs"]), object_hook=_Keys)

    config = files.get("config.json", {})
    family, own = config.get("model_type"), importlib.import_module("vllm.transformers_utils.config")._CONFIG_REGISTRY
    remote = "auto_map" in config and family not in own and family not in CONFIG_MAPPING
    if remote:
        AutoConfig.register(family, type("StandIn", (PretrainedConfig,), {"model_type": family, "__init__": hold}))
    return {**files, **({"config.json": plain(config)} if config else {})}, remote


class _Keys(dict[str, Any]):
    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


@functools.cache
def _parser() -> Any:
    from vllm.engine.arg_utils import EngineArgs
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    return EngineArgs.add_cli_args(FlexibleArgumentParser())


def engine_arguments(files: Mapping[str, Any], flags: Sequence[str], folder: Path) -> Any:
    from vllm.engine.arg_utils import EngineArgs

    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    if "params.json" in files:  # the name of this file decides the format, and its header is eight bytes and `{}`
        (folder / "consolidated.safetensors").write_bytes((2).to_bytes(8, "little") + b"{}")
    arguments = EngineArgs(model=str(folder))
    if flags:
        arguments = EngineArgs.from_cli_args(_parser().parse_args(["--model", str(folder), *flags]))
    arguments.skip_tokenizer_init, arguments.load_format, arguments.max_num_seqs = True, "dummy", SEQUENCES
    arguments.language_model_only = True
    return arguments


def read(files: Mapping[str, Any], flags: Sequence[str]) -> dict[str, Any]:
    """All that needs no card."""
    with tempfile.TemporaryDirectory() as scratch:
        config = engine_arguments(files, flags, Path(scratch, "model")).create_model_config()
        importlib.import_module("vllm.model_executor.model_loader.utils").get_model_architecture(config)
    return {
        "class": config.architecture,
        "runner": config.runner_type,
        "convert": config.convert_type,
        "dtype": str(config.dtype).removeprefix("torch."),
        "longest": config.max_model_len,
        "labels": config.hf_config.num_labels,
    }


def build(
    files: Mapping[str, Any],
    flags: Sequence[str],
    model: Mapping[str, Any],
    capability: tuple[int, int],
    tensor_parallel: int,
    whole: bool,
) -> dict[str, Any]:
    """`model` is what `read` gave. Unless `whole`, only the first layers are built, which shows whether it runs."""
    from vllm.config import set_current_vllm_config
    from vllm.model_executor.model_loader.utils import initialize_model
    from vllm.platforms import current_platform
    from vllm.utils.torch_utils import set_default_torch_dtype

    contexts = sorted({min(context, model["longest"]) for context in CONTEXTS})
    with tempfile.TemporaryDirectory() as scratch:
        arguments = engine_arguments(files, flags, Path(scratch, "model"))
        arguments.dtype = "bfloat16" if capability >= (8, 0) else "float16"
        arguments.tensor_parallel_size, arguments.max_model_len = tensor_parallel, contexts[-1]
        arguments.max_num_batched_tokens = max(BATCHED_TOKENS, contexts[-1] * (model["runner"] == "pooling"))
        config = arguments.create_engine_config()
        join_groups(tensor_parallel, arguments.data_parallel_size)
        first = patch("vllm.distributed.utils.get_pp_indices", lambda count, *_: (0, min(count, _FIRST_LAYERS)))
        with set_current_vllm_config(config):
            with (
                set_default_torch_dtype(config.model_config.dtype),
                on_meta(),
                contextlib.nullcontext() if whole else first,
            ):
                built = initialize_model(config)
            if not whole:
                return {"backends": _backends(config)}
            current_platform.update_block_size_for_backend(config)
            specs = _cache_specs(config)
            return {
                "weights": sum(parameter.nbytes for parameter in built.parameters()),
                "backends": _backends(config),
                "layers": dict(Counter(map(_named, specs.values()))),
                "cache": {str(context): _request_bytes(config, specs, context) for context in contexts},
            }


def _cache_specs(config: Any) -> dict[str, Any]:
    """Without the layers that read another's cache, as the model runner leaves them out."""
    layers = config.compilation_config.static_forward_context
    specs = importlib.import_module("vllm.v1.worker.gpu.attn_utils").get_kv_cache_spec(config)
    return {
        name: spec for name, spec in specs.items() if not getattr(layers[name], "kv_sharing_target_layer_name", None)
    }


def _backends(config: Any) -> list[str]:
    from vllm.config import get_layers_from_vllm_config
    from vllm.model_executor.layers.attention_layer_base import AttentionLayerBase

    layers = get_layers_from_vllm_config(config, AttentionLayerBase)
    backends = {layer.get_attn_backend() for layer in layers.values()}
    # A model that chooses its own backend is built on any card, and fails at its first request.
    card = importlib.import_module("vllm.platforms").current_platform.get_device_capability()
    if unable := sorted(one.get_name() for one in backends if not one.supports_compute_capability(card)):
        raise ValueError(f"Its own backend {unable[0]} lacks this compute capability.")
    return sorted({backend.get_name() for backend in backends})


def _named(spec: Any) -> str:
    kind = type(spec).__name__.removesuffix("Spec")
    if kind == "Mamba":
        return f"{kind} of {spec.page_size_bytes} bytes"
    window = getattr(spec, "sliding_window", None) or getattr(spec, "attention_chunk_size", None)
    size = f"{spec.page_size_bytes / spec.block_size:g} bytes a token in blocks of {spec.block_size}"
    return f"{kind} of {size}" + f", window {window}" * bool(window)


def _request_bytes(config: Any, specs: dict[str, Any], context: int) -> int:
    """What the engine wants free before it accepts this context."""
    config.model_config.max_model_len, specs = context, copy.copy(specs)
    if not specs:
        return 0
    if not importlib.util.find_spec("vllm.v1.core.kv_cache_planning"):
        old = importlib.import_module("vllm.v1.core.kv_cache_utils")
        return int(old._max_memory_usage_bytes_from_groups(config, old.get_kv_cache_groups(config, specs)))
    core, planning, worker = (
        importlib.import_module(f"vllm.v1.{name}")
        for name in ("engine.core", "core.kv_cache_planning", "worker.worker_base")
    )
    core.register_all_kvcache_specs(config)
    layouts = worker.get_supported_kv_cache_layouts(worker.get_current_attn_backends(config))
    core.resolve_kv_cache_layout(config, [[layout.name for layout in layouts]], list(specs.values()))
    groups = planning.get_global_kv_cache_groups(config, [specs])
    builder = planning.get_kv_cache_config_builder(config)
    return int(planning._max_memory_usage_bytes_from_groups(builder, config, groups))
