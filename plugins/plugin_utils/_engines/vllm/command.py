"""vLLM's command line and environment."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._contract.paths import NO_P2P_VARIABLE
from ....module_utils._engines.vllm import NO_P2P_FLAG
from ..._types.flags import Flag, long_flag
from ..base.launch import Launch, Node
from ..base.layout import Fit
from .layout import VllmLayout
from .options import ON_LOOPBACK, VllmOptions

# To vLLM an empty list means all hosts. With the slash, no URL has this one, however it is parsed.
_NO_HOST = "none.invalid/"

_ENVIRONMENT = {
    "PYTHONNOUSERSITE": "1",
    "HF_HUB_OFFLINE": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    **ON_LOOPBACK,
    "VLLM_MEDIA_URL_ALLOW_REDIRECTS": "0",  # it checks only the first host
    # That sampler is compiled with nvcc at first use, and has no fallback on the cards that FlashInfer leaves out.
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
}


def vllm_flags(layout: VllmLayout, fit: Fit, launch: Launch) -> Iterator[Flag]:
    types = layout.setup.types
    yield long_flag("served-model-name", *layout.options.spec.names)
    yield from (
        _node_flags(launch.node) if launch.node else (long_flag("host", launch.address), long_flag("port", launch.port))
    )
    yield long_flag("dtype", types.dtype)
    yield long_flag("max-model-len", "auto" if layout.fits_context_itself else fit.context)
    yield long_flag("max-num-seqs", layout.concurrency)
    yield long_flag("max-num-batched-tokens", layout.batched_tokens(fit.context))
    if not layout.on_cpu or layout.options.share:
        yield long_flag("gpu-memory-utilization", f"{fit.share:g}")
    yield long_flag("tensor-parallel-size", layout.tensor_parallel)
    if layout.pipeline_parallel > 1 or layout.options.pipeline_parallel:
        yield long_flag("pipeline-parallel-size", layout.pipeline_parallel)
    if layout.options.spec.kv_cache_dtype:
        yield long_flag("kv-cache-dtype", types.key)
    if layout.options.variant.limits_media:
        hosts = [f"[{host}]" if ":" in host else host for host in layout.options.spec.media_domains]
        yield long_flag("allowed-media-domains", *(hosts or [_NO_HOST]))
    may_hang = not (launch.has_nvlink or layout.options.variant.reduces_without_nvlink)
    if launch.without_p2p or (layout.tensor_parallel > 1 and (may_hang or _has_expandable_segments(layout.options))):
        yield Flag(NO_P2P_FLAG, ())
    if launch.has_key:
        yield long_flag("middleware", "gpulab_guard.RequireKey")


def _has_expandable_segments(options: VllmOptions) -> bool:
    """vLLM's own all-reduce cannot share such memory: https://github.com/vllm-project/vllm/issues/42609"""
    settings = (options.env.get(name, "") for name in ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"))
    return any("expandable_segments:true" in text.lower().replace(" ", "") for text in settings)


def _node_flags(node: Node) -> Iterator[Flag]:
    yield from (long_flag("nnodes", len(node.addresses)), long_flag("node-rank", node.rank))
    yield from (long_flag("master-addr", node.addresses[0]), long_flag("master-port", node.master_port))
    yield from (
        [long_flag("headless")] if node.rank else (long_flag("host", "127.0.0.1"), long_flag("port", node.engine_port))
    )


def vllm_environment(launch: Launch) -> dict[str, str]:
    return {
        **_ENVIRONMENT,
        # Its own limit is ten minutes, which a healthy start on a V100 can pass.
        "VLLM_ENGINE_READY_TIMEOUT_S": str(launch.timeout),
        **({NO_P2P_VARIABLE: "1"} if launch.without_p2p else {}),
        **(_node_environment(launch.node) if launch.node else {}),
    }


def _node_environment(node: Node) -> dict[str, str]:
    interfaces = dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), node.interface)
    return {"VLLM_HOST_IP": node.addresses[node.rank], **interfaces}
