"""Makes vLLM believe in a card. Its Python decides as it would there, and tensors land on torch's meta device."""

import contextlib
import importlib
import importlib.machinery
import os
import sys
import types
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from unittest.mock import MagicMock

_EXTENSIONS = (
    "_C", "_C_stable_libtorch", "_moe_C", "_moe_C_stable_libtorch", "_flashmla_C", "_flashmla_extension_C",
    "_flashkda_C", "_deepselect_C", "vllm_flash_attn._vllm_fa2_C", "vllm_flash_attn._vllm_fa3_C",
)  # fmt: skip
_GROUPS = ("_WORLD", "_TP", "_ETP", "_DCP", "_PP", "_DP", "_EP", "_PCP", "_ENGRAM_DP")
_MEMORY = 80 * 2**30


@dataclass
class Card:
    capability: tuple[int, int] = (9, 0)


CARD = Card()


def plug_in() -> None:
    """Before vLLM is imported."""
    os.environ.update(
        HF_HUB_OFFLINE="1", VLLM_LOGGING_LEVEL="CRITICAL", VLLM_NO_USAGE_STATS="1", TRANSFORMERS_VERBOSITY="critical",
        OMP_NUM_THREADS="1", VLLM_USE_FLASHINFER_SAMPLER="0",
    )  # fmt: skip
    _without_kernels()
    _without_driver()
    _as_platform()


def _without_kernels() -> None:
    import torch

    for name in (f"vllm.{name}" for name in _EXTENSIONS):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__spec__ = importlib.machinery.ModuleSpec(name, None)
    torch.library.register_fake = lambda _, function=None, **__: function or (lambda function: function)
    torch.ops._C = MagicMock()
    torch.ops._flashkda_C = types.SimpleNamespace(get_workspace_size=lambda *_: 1)


def _without_driver() -> None:
    import torch

    def properties(_: object = None) -> Any:
        major, minor = CARD.capability
        sizes = {"total_memory": _MEMORY, "multi_processor_count": 108, "shared_memory_per_block_optin": 2**16}
        return types.SimpleNamespace(name="card", major=major, minor=minor, is_integrated=False, **sizes)

    torch.cuda.get_device_properties = properties
    torch.cuda.get_device_capability = lambda _=None: CARD.capability
    torch.cuda._device_count_nvml = lambda: 16
    torch.cuda.current_device = torch.accelerator.current_device_index = lambda: 0
    torch.cuda.current_stream = torch.cuda.set_stream = torch.accelerator.empty_cache = MagicMock()
    torch.cuda.Stream = torch.cuda.Event = torch.Stream = torch.Event = _Idle
    triton_driver = MagicMock()
    triton_driver.get_current_target.return_value.backend = "cuda"
    importlib.import_module("triton.runtime").driver.set_active(triton_driver)


class _Idle:
    """A stream or an event."""

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def __getattr__(self, _: str) -> Any:
        return MagicMock()

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -1


def _as_platform() -> None:
    platforms: Any = importlib.import_module("vllm.platforms")
    interface = importlib.import_module("vllm.platforms.interface")
    platforms._current_platform = interface.UnspecifiedPlatform()
    answers: dict[str, Any] = {
        "get_device_capability": lambda *_, **__: interface.DeviceCapability(*CARD.capability),
        "get_device_name": lambda *_, **__: "card",
        "get_device_total_memory": lambda *_, **__: _MEMORY,
        "is_fully_connected": lambda *_: True,
        "is_pin_memory_available": lambda _: False,
    }
    base = importlib.import_module("vllm.platforms.cuda").CudaPlatformBase
    # Modules hold on to the object, so it changes its class.
    platforms._current_platform.__class__ = type("Platform", (base,), {k: classmethod(v) for k, v in answers.items()})
    registry: Any = importlib.import_module("vllm.model_executor.models.registry")
    registry._run_in_subprocess = lambda function: function()
    loader: Any = importlib.import_module("vllm.model_executor.model_loader.utils")
    loader.record_metadata_for_reloading = lambda _: None  # it takes most of the time
    meta = importlib.import_module("torch").device("meta")
    importlib.import_module("vllm.v1.worker.workspace").init_workspace_manager(meta)


def join_groups(tensor_parallel: int, data_parallel: int) -> None:
    """As the first of that many workers."""
    state = importlib.import_module("vllm.distributed.parallel_state")
    sizes = {"_TP": tensor_parallel, "_ETP": tensor_parallel, "_DP": data_parallel}
    sizes |= dict.fromkeys(("_WORLD", "_EP"), tensor_parallel * data_parallel)
    for name in _GROUPS:
        size = sizes.get(name, 1)
        group = MagicMock(world_size=size, rank=0, rank_in_group=0, local_rank=0, ranks=list(range(size)))
        group.is_first_rank = group.is_last_rank = True
        group.device_group.size.return_value, group.device_group.rank.return_value = size, 0
        setattr(state, name, group)


@contextlib.contextmanager
def on_meta() -> Iterator[None]:
    import torch

    def moved(value: object) -> object:
        named = isinstance(value, torch.device) or (isinstance(value, str) and value.startswith("cuda"))
        return torch.device("meta") if named and str(value).startswith("cuda") else value

    class Redirect(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, _: object, args: Any = (), kwargs: Any = None) -> Any:
            if function is torch.device:
                return function(*args, **(kwargs or {}))
            if function is torch.Tensor.cuda:
                return args[0].to("meta")
            if function in (torch.Tensor.tolist, torch.Tensor.item) and args[0].is_meta:  # such as ALiBi's slopes
                return function(torch.ones(args[0].shape, dtype=args[0].dtype, device="cpu"))
            if function is torch.Tensor.cpu and args[0].is_meta:
                return torch.ones(args[0].shape, dtype=args[0].dtype, device="cpu")
            kwargs = {key: moved(value) for key, value in (kwargs or {}).items() if key != "pin_memory"}
            if type(kwargs.get("device")) is int:
                kwargs["device"] = "meta"
            return function(*map(moved, args), **kwargs)

    with torch.device("meta"), Redirect():
        yield
