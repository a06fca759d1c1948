"""The releases of vLLM that we know."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..._core.problems import GIB
from ..._core.variant import FROM_TURING, VOLTA, Capability, Git, Locked, Url, Variant


@dataclass(frozen=True)
class Method:
    """What a variant asks of one kind of quantized weights."""

    least: Capability
    groups: tuple[int, ...] | None = None  # None is any
    confirmed: bool = True
    bfloat16_only: bool = False


@dataclass(frozen=True, eq=False)
class VllmVariant(Variant):
    start_timeout: int = 900
    wheel_glibc: tuple[int, int] = (0, 0)  # below this, the second source is built
    methods: Mapping[str, Method] = field(default_factory=dict)
    float32: bool = True
    least_for_fp8_cache: Capability = (8, 0)
    plain_fp8_cache: str = "fp8"
    block_tokens: int = 16
    batches_overlap: bool = False
    multiplies_yarn: bool = True  # whether YaRN's factor raises the longest context
    caches_states: bool = False  # whether a hybrid model's prefix cache is on by default
    checkpoints_states: bool = False  # whether it keeps one more, from the middle of a prompt
    drafts_in_pipelines: bool = True
    overrides_cache: bool = True  # whether a flag wins over the cache that compressed-tensors weights ask for
    audio: bool = False  # with the packages that decode sound
    margin: int = GIB  # kept free on a card beyond the budgets: graphs, growth under load, the engine's own reserve
    repacking: float = 0  # what loading takes on top of quantized weights, as a share of them
    compiles_kernels: bool = False  # with nvcc, while it runs
    prefers_flashinfer: tuple[Capability, ...] = ((10, 0), (10, 3))  # where that is its first choice for attention
    own_attention: tuple[str, tuple[int, ...]] | None = None  # a backend, and the widths of heads that it takes
    advised_driver: int = 0  # by its makers
    driver_for_ptx: int = 0  # where that is newer than the least driver


_STOCK_METHODS = {
    "awq": Method((7, 5)),
    "gptq": Method((6, 0)),
    "compressed-tensors int4": Method((7, 5)),
    "compressed-tensors int8": Method((7, 5)),
    "fp8": Method((7, 5)),
    "modelopt fp8": Method((8, 0)),
    "nvfp4": Method((7, 5)),
    "mxfp4": Method((8, 0), bfloat16_only=True),
}
KNOWN_METHODS = frozenset({*_STOCK_METHODS, "bitsandbytes", "gguf"})
_STOCK = VllmVariant(
    name="stock",
    engine="vllm",
    version="0.34.0",  # the last one built with CUDA 13.0, which R580 runs natively
    source=Locked("vllm-stock"),
    cuda="13.0",
    architectures=FROM_TURING,
    tried=True,
    flags_recorded=True,
    methods=_STOCK_METHODS,
    block_tokens=64,
    batches_overlap=True,
    multiplies_yarn=False,
    caches_states=True,
    checkpoints_states=True,
)
_STOCK_CU12 = VllmVariant(
    name="stock-cu12",
    engine="vllm",
    version="0.19.1",  # the last one published with CUDA 12, and with sm_70 code
    source=Locked("vllm-cu12"),
    cuda="12.9",
    architectures=FROM_TURING,
    tried=True,
    prefers_flashinfer=((7, 5), *_STOCK.prefers_flashinfer),
    driver_for_ptx=575,
    overrides_cache=False,
    drafts_in_pipelines=False,  # it splits the draft into stages too, and loads only the last
    methods={**_STOCK_METHODS, "modelopt fp8": Method((8, 9)), "bitsandbytes": Method((7, 0)), "gguf": Method((6, 0))},
)
_FORK = VllmVariant(
    name="sm70",
    engine="vllm",
    version="1.5.3",
    source=Url(
        "https://github.com/1CatAI/1Cat-vLLM/releases/download/v1.5.3/"
        "1cat_vllm-1.5.3%2Bcu128-cp312-cp312-linux_x86_64.whl",
        "0558021651c41ab111609d121cef029c09224de4b6e6f8fd362754dfdd84990f",
    ),
    second_source=Git("https://github.com/1CatAI/1Cat-vLLM.git", "cb97f379b67eb9f5703709db961d9dabcdecbcff"),
    wheel_glibc=(2, 38),
    cuda="12.8",
    architectures=(VOLTA,),
    tried=False,
    own_attention=("FLASH_ATTN_V100", (64, 128, 256)),
    advised_driver=570,
    methods={
        "awq": Method(VOLTA, (32, 64, 128)),
        "gptq": Method(VOLTA, (128,)),
        "compressed-tensors int4": Method(VOLTA, (32, 128)),
        "fp8": Method(VOLTA),
        "nvfp4": Method(VOLTA),
        "gguf": Method(VOLTA),
        **dict.fromkeys(
            ("compressed-tensors int8", "modelopt fp8", "mxfp4", "bitsandbytes"), Method(VOLTA, confirmed=False)
        ),
    },
    float32=False,
    least_for_fp8_cache=VOLTA,
    plain_fp8_cache="fp8_e4m3",  # `fp8` has meant either format, by release
    margin=int(1.4 * GIB),
    repacking=0.35,
    caches_states=True,
    compiles_kernels=True,
    start_timeout=1800,
)

# In order of preference.
VARIANTS = (_STOCK, _STOCK_CU12, _FORK, replace(_STOCK_CU12, name="stock-sm70", architectures=(VOLTA,)))
