"""An engine's command line and environment."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass

from ...module_utils._escaping import flag_words
from ...module_utils._paths import NO_P2P_FLAG, NO_P2P_VARIABLE
from .._engines.advice import task_of
from .._engines.safe_types import LLAMA_CPP_NAMES
from .._engines.spelling import SPELLINGS, Flag
from .._hosts.host import Host
from .._memory.llama_cpp import LlamaCppLayout
from .._memory.vllm import VllmLayout
from .._placement.demand import Seat
from .._problems import MIB
from .._wishes.request import ALL_LAYERS
from .nodes import Node

_SLOW_DISK = 50 * MIB  # a second
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
_VLLM_ENVIRONMENT = {
    "PYTHONNOUSERSITE": "1",
    "HF_HUB_OFFLINE": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    # Or its workers listen on the LAN with no key, and `llm_allow_from` keeps them from each other.
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    # That sampler is compiled with nvcc at first use, and has no fallback.
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
}


@dataclass(frozen=True)
class Launch:
    """All that is decided about a model besides its seat."""

    program: str
    toolkit: str | None  # CUDA's, for an engine that compiles kernels while it runs
    weights: str
    address: str
    port: int
    has_key: bool
    without_p2p: bool
    runtime: str
    node: Node | None = None

    @property
    def loopback(self) -> str:
        """Where the host itself reaches the model."""
        return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.address, self.address)


def served_names(seat: Seat) -> tuple[str, ...]:
    wish = seat.layout.request.wish
    return wish.served_names or (wish.name,)


def lacks_p2p(seat: Seat, host: Host) -> bool:
    wanted = seat.layout.request.wish.p2p
    absent = isinstance(seat.layout, VllmLayout) and any(link.p2p is False for link in host.links_among(seat.cards))
    return len(seat.cards) > 1 and (absent if wanted is None else not wanted)


def start_timeout(seat: Seat) -> int:
    request, size = seat.layout.request, sum(seat.layout.model.files.values())
    return request.wish.start_timeout or request.row.start_timeout + size // _SLOW_DISK // 60 * 60


def may_fall_back(seat: Seat, launch: Launch) -> bool:
    """Whether the launcher may turn peer-to-peer transfers off after a hang."""
    request = seat.layout.request
    undecided = (
        request.wish.p2p is None and not launch.without_p2p and not request.has("--no-disable-custom-all-reduce")
    )
    return undecided and isinstance(seat.layout, VllmLayout) and len(seat.cards) > 1 and not launch.node


def command_line(seat: Seat, launch: Launch) -> list[str]:
    layout, request = seat.layout, seat.layout.request
    if isinstance(layout, VllmLayout):
        start, ours = [launch.program, "serve", launch.weights], _vllm_flags(seat, layout, launch)
    else:
        assert isinstance(layout, LlamaCppLayout)
        start, ours = [launch.program], _llama_cpp_flags(seat, layout, launch)
    subject = SPELLINGS[request.row.engine].subject
    theirs = {subject(flag.name) for flag in request.flags} - {"--middleware"}  # that one adds up
    flags = [*(flag for flag in ours if subject(flag.name) not in theirs), *request.flags]
    return [*start, *(word for flag in flags for word in _words(flag, request.row.engine))]


def _words(flag: Flag, engine: str) -> list[str]:
    # llama.cpp has no `=`, and takes whatever follows a flag that wants a value.
    wants_a_value = SPELLINGS[engine].takes.get(flag.name, "nothing") != "nothing"
    return flag_words(
        flag.name, flag.values, "joined" if engine == "vllm" else "verbatim" if wants_a_value else "unknown"
    )


def _flag(name: str, *values: object) -> Flag:
    return Flag(f"--{name}", tuple(map(str, values)))


def _vllm_flags(seat: Seat, layout: VllmLayout, launch: Launch) -> Iterator[Flag]:
    types, fit = layout.setup.types, seat.fit
    yield _flag("served-model-name", *served_names(seat))
    yield from _node_flags(launch.node) if launch.node else (_flag("host", launch.address), _flag("port", launch.port))
    yield _flag("dtype", types.dtype)
    yield from (_flag("max-model-len", fit.context), _flag("max-num-seqs", layout.concurrency))
    yield _flag("max-num-batched-tokens", layout.batched_tokens(fit.context))
    if not layout.on_cpu or layout.request.share:
        yield _flag("gpu-memory-utilization", f"{fit.share:g}")
    yield _flag("tensor-parallel-size", layout.tensor_parallel)
    if layout.pipeline_parallel > 1 or layout.request.pipeline_parallel:
        yield _flag("pipeline-parallel-size", layout.pipeline_parallel)
    if layout.request.wish.kv_cache_dtype:
        yield _flag("kv-cache-dtype", types.key)
    if launch.without_p2p:
        yield Flag(NO_P2P_FLAG, ())
    if launch.has_key:
        yield _flag("middleware", "gpulab_guard.RequireKey")


def _node_flags(node: Node) -> Iterator[Flag]:
    yield from (_flag("nnodes", len(node.addresses)), _flag("node-rank", node.rank))
    yield from (_flag("master-addr", node.addresses[0]), _flag("master-port", node.master_port))
    yield from [_flag("headless")] if node.rank else (_flag("host", "127.0.0.1"), _flag("port", node.engine_port))


def _node_environment(node: Node) -> dict[str, str]:
    interfaces = dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), node.interface)
    return {"VLLM_HOST_IP": node.addresses[node.rank], **interfaces}


def _llama_cpp_flags(seat: Seat, layout: LlamaCppLayout, launch: Launch) -> Iterator[Flag]:
    request, types, fit, model = layout.request, layout.setup.types, seat.fit, layout.model
    yield from (_flag("model", launch.weights), _flag("alias", ",".join(served_names(seat))))
    yield from (_flag("host", launch.address), _flag("port", launch.port))
    yield _flag("ctx-size", request.total_context or fit.context * layout.concurrency)
    yield _flag("parallel", layout.concurrency)
    if not layout.on_cpu:
        # Named, so that it fails where CUDA is missing rather than serve from the CPU.
        yield _flag("device", ",".join(f"CUDA{number}" for number in range(len(seat.cards))))
    if not layout.on_cpu or request.gpu_layers is not None:
        yield _flag("n-gpu-layers", 999 if request.gpu_layers in (None, ALL_LAYERS) else request.gpu_layers)
    if len(seat.cards) > 1:
        yield _flag("tensor-split", ",".join(f"{part:g}" for part in request.tensor_split or fit.split))
    for name, given, cache in (("k", request.key_type, types.key), ("v", request.value_type, types.value)):
        if given:
            yield _flag(f"cache-type-{name}", LLAMA_CPP_NAMES.get(cache, cache))
    if types.flash_attention:
        yield _flag("flash-attn", types.flash_attention)
    if model.projector and not request.has("--no-mmproj"):
        yield _flag("mmproj", posixpath.join(model.folder, model.projector))
    if layout.pools:  # an input has to fit one batch
        yield _flag("reranking" if task_of(layout.setup) == "rerank" else "embeddings")
        yield _flag("batch-size", layout.micro_batch(fit.context))
    if layout.pools or request.micro_batch:
        yield _flag("ubatch-size", layout.micro_batch(fit.context))
    yield from (_flag("offline"), _flag("metrics"))


def environment(seat: Seat, launch: Launch) -> dict[str, str]:
    request = seat.layout.request
    theirs = {**dict(request.row.env), **dict(request.wish.env)}
    is_vllm = request.row.engine == "vllm"
    folders = [posixpath.dirname(launch.program), *([f"{launch.toolkit}/bin"] if launch.toolkit else [])]
    variables = {
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "HOME": f"/var/cache/{cache_folder(request.wish.unit)}",
        **(_VLLM_ENVIRONMENT if is_vllm else {}),
        # Its own limit is ten minutes, which a healthy start on a V100 can pass.
        **({"VLLM_ENGINE_READY_TIMEOUT_S": str(start_timeout(seat))} if is_vllm else {}),
        **({NO_P2P_VARIABLE: "1"} if launch.without_p2p else {}),
        **(toolkit_environment(launch.toolkit) if launch.toolkit else {}),
        **(_node_environment(launch.node) if launch.node else {}),
        **theirs,
        # Its compilers and ninja are found there.
        "PATH": ":".join([*folders, theirs.get("PATH", _SYSTEM_PATH)]),
    }
    if is_vllm and launch.has_key:
        guard = f"{launch.runtime}/gpulab_host/_runtime/vllm_path"
        variables["PYTHONPATH"] = ":".join(filter(None, (guard, theirs.get("PYTHONPATH"))))
    return variables


def toolkit_environment(toolkit: str) -> dict[str, str]:
    return {"CUDA_HOME": toolkit, "CUDA_INC_PATH": f"{toolkit}/targets/x86_64-linux/include"}


def cache_folder(unit: str) -> str:
    return f"gpulab/{unit.removesuffix('.service')}"
