"""The releases of vLLM that we know."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..._types.downloads import Download
from ..._types.problems import GIB
from ..._types.variant import FROM_TURING, VOLTA, Capability, Git, LockFile, Url, Variant


@dataclass(frozen=True)
class Method:
    """What a variant asks of one kind of quantized weights."""

    least: Capability
    groups: tuple[int, ...] | None = None  # None is any
    confirmed: bool = True
    bfloat16_only: bool = False
    unconfirmed_groups: tuple[int, ...] | None = ()  # beyond `groups`. None is any, and 0 a whole channel
    least_for_activations: Capability = (0, 0)  # where those are quantized too
    act_order: bool = True
    families: tuple[str, ...] = ()  # in which it is known to run, whatever the other fields say


@dataclass(frozen=True, eq=False)
class VllmVariant(Variant):
    start_timeout: int = 900
    wheel_glibc: tuple[int, int] = (0, 0)  # below this, the second source is built
    methods: Mapping[str, Method] = field(default_factory=dict)
    lists_methods: bool = False  # whether the user has named all that it runs
    absent_methods: Mapping[str, str] = field(default_factory=dict)  # each with the reason
    mixes_nvfp4: bool = False  # whether ModelOpt's FP8 layers run wherever the NVFP4 ones beside them do
    float32: bool = True
    least_for_fp8_cache: Capability = (8, 0)
    plain_fp8_cache: str = "fp8"
    block_tokens: int = 16
    batches_overlap: bool = False
    multiplies_yarn: bool = True  # whether YaRN's factor raises the longest context
    caches_states: bool = False  # whether a hybrid model's prefix cache is on by default
    checkpoints_states: bool = False  # whether it keeps one more, from the middle of a prompt
    batches_hold_states: bool = False  # whether one has to hold a whole block, where states are cached
    drafts_in_pipelines: bool = True
    overrides_cache: bool = True  # whether a flag wins over the cache that compressed-tensors weights ask for
    pins: str | None = None  # a lock of the versions to prefer, where no lock can be exact
    extra_packages: tuple[str, ...] = ()  # folders of its source
    downloads_vocabulary: bool = False  # gpt-oss's, at every start
    downloads_kernels: bool = False  # FlashInfer's for compute capability 10
    limits_media: bool = True  # whether it takes a list of the hosts that it may fetch from
    # These follow from the bundle, and from the model
    earlier_bundle: bool = False  # whether it is installed from the downloads of the first release
    unbundled: Mapping[str, Download] = field(default_factory=dict)  # by name, parts that some models need
    additions: tuple[str, ...] = ()  # locks of further packages
    toolkit: bool = False  # whether it gets ours
    cuda_home: str | None = None  # the user's toolkit
    margin: int = GIB  # kept free on a card beyond the budgets: graphs, growth under load, the engine's own reserve
    usual_share: float = 0.92  # of a card. A derived share goes higher only where the model needs it
    reduces_without_nvlink: bool = True  # whether its own all-reduce works there
    repacking: float = 0  # what loading takes on top of quantized weights, as a share of them
    compiles_kernels: bool = False  # with nvcc while it runs, on any card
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
    source=LockFile("vllm-stock"),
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
    downloads_kernels=True,
)
_STOCK_CU12 = VllmVariant(
    name="stock-cu12",
    engine="vllm",
    version="0.19.1",  # the last one published with CUDA 12, and with sm_70 code
    source=LockFile("vllm-cu12"),
    cuda="12.9",
    architectures=FROM_TURING,
    tried=True,
    prefers_flashinfer=((7, 5), *_STOCK.prefers_flashinfer),
    driver_for_ptx=575,
    downloads_vocabulary=True,
    overrides_cache=False,
    batches_hold_states=True,
    drafts_in_pipelines=False,  # it splits the draft into stages too, and loads only the last
    methods={**_STOCK_METHODS, "modelopt fp8": Method((8, 9)), "bitsandbytes": Method((7, 0)), "gguf": Method((6, 0))},
)
# The source of 1.5.3 was not available, so its build steps and its lists follow the earlier commit ae13773.
FORK = VllmVariant(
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
    pins="vllm-sm70.pip.txt",
    downloads_vocabulary=True,
    env=(("VLLM_SM70_COMPRESSED_TENSORS_TURBOMIND", "1"),),  # or dense compressed-tensors weights ask for 7.5
    methods={
        "awq": Method(VOLTA, (32, 64, 128)),
        "gptq": Method(VOLTA, (128,), unconfirmed_groups=(32, 64, 0), act_order=False),
        "compressed-tensors int4": Method(VOLTA, (32, 128), unconfirmed_groups=None, least_for_activations=(7, 5)),
        "compressed-tensors int8": Method(VOLTA, confirmed=False, least_for_activations=(7, 5)),
        "fp8": Method(VOLTA),
        "nvfp4": Method(VOLTA),
        "modelopt fp8": Method((8, 9)),
        "mxfp4": Method((8, 0), bfloat16_only=True, families=("deepseek_v4",)),
        "gguf": Method(VOLTA, confirmed=False, families=("qwen35", "qwen35moe")),
    },
    absent_methods={"bitsandbytes": "does not install their package"},
    mixes_nvfp4=True,
    float32=False,
    least_for_fp8_cache=VOLTA,
    plain_fp8_cache="fp8_e4m3",  # `fp8` has meant either format, by release
    margin=int(1.4 * GIB),
    usual_share=0.88,  # the most that its makers take
    reduces_without_nvlink=False,  # https://github.com/1CatAI/1Cat-vLLM/issues/430
    repacking=0.35,  # its users report that a 27B AWQ fails on 1x32 and 2x16 GB, and fits on 2x32 and 4x16 GB
    caches_states=True,
    compiles_kernels=True,
    start_timeout=1800,
)

# In order of preference.
VARIANTS = (_STOCK, _STOCK_CU12, FORK, replace(_STOCK_CU12, name="stock-sm70", architectures=(VOLTA,)))
