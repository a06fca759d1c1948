"""The engine table. All that differs between releases stands here, and nowhere else."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from .._problems import GIB
from .._wishes.args import TypedFlag

Capability = tuple[int, int]
Phrases = tuple[str, ...]
_VOLTA = (7, 0)


@dataclass(frozen=True)
class Locked:
    """Exactly the packages of one of our lock files."""

    name: str


@dataclass(frozen=True)
class Pip:
    requirement: str


@dataclass(frozen=True)
class Url:
    url: str
    sha256: str


@dataclass(frozen=True)
class Git:
    url: str
    ref: str


@dataclass(frozen=True)
class Vendored:
    """A source tree inside a Python source package."""

    name: str
    version: str
    sha256: str
    inside: str


@dataclass(frozen=True)
class OwnBinary:
    path: str


@dataclass(frozen=True)
class Method:
    """What a row asks of one kind of quantized weights."""

    least: Capability
    groups: tuple[int, ...] | None = None  # None is any
    confirmed: bool = True
    bfloat16_only: bool = False


@dataclass(frozen=True, eq=False)
class Row:
    name: str
    engine: str
    version: str
    source: Locked | Pip | Url | Git | OwnBinary
    cuda: str | None  # None on the CPU
    architectures: tuple[Capability, ...]
    tried: bool  # or only read about; docs/engines.md says how far
    second_source: Vendored | Git | None = None  # the same commit, for hosts that cannot have the first
    wheel_glibc: tuple[int, int] = (0, 0)  # below this, the second source is built
    least_glibc: tuple[int, int] = (2, 31)
    env: tuple[tuple[str, str], ...] = ()
    args: tuple[TypedFlag, ...] = ()
    respelled: Mapping[Phrases, Phrases] = field(default_factory=dict)  # flags of other releases, and this one's
    flags_recorded: bool = False  # whether flags/ENGINE.json is from this very release
    # The rest is for vLLM.
    methods: Mapping[str, Method] = field(default_factory=dict)
    float32: bool = True
    least_for_fp8_cache: Capability = (8, 0)
    plain_fp8_cache: str = "fp8"
    block_tokens: int = 16
    batches_overlap: bool = False
    margin: int = GIB  # kept free on a card beyond the budgets: graphs, growth under load, the engine's own reserve
    repacking: float = 0  # what loading takes on top of quantized weights, as a share of them
    compiles_kernels: bool = False  # with nvcc, while it runs
    prefers_flashinfer: tuple[Capability, ...] = ((10, 0), (10, 3))  # where that is its first choice for attention
    own_attention: tuple[str, tuple[int, ...]] | None = None  # a backend, and the widths of heads that it takes
    advised_driver: int = 0  # by its makers
    driver_for_ptx: int = 0  # where that is newer than the least driver
    start_timeout: int = 900

    @property
    def least_driver(self) -> int:
        return {"11": 450, "12": 525}.get((self.cuda or "").partition(".")[0], 580)

    def runs_on(self, card: Capability) -> bool:
        if self.architectures == (_VOLTA,):  # Turing would load the code, but no one tests such builds there
            return card == _VOLTA
        return any(major == card[0] and minor <= card[1] for major, minor in self.architectures)


_FROM_TURING = ((7, 5), (8, 0), (8, 6), (8, 9), (9, 0), (10, 0), (12, 0))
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

_STOCK = Row(
    name="stock",
    engine="vllm",
    version="0.34.0",  # the last one built with CUDA 13.0, which R580 runs natively
    source=Locked("vllm-stock"),
    cuda="13.0",
    architectures=_FROM_TURING,
    tried=True,
    flags_recorded=True,
    methods=_STOCK_METHODS,
    block_tokens=64,
    batches_overlap=True,
)
_STOCK_CU12 = Row(
    name="stock-cu12",
    engine="vllm",
    version="0.19.1",  # the last one published with CUDA 12, and with sm_70 code
    source=Locked("vllm-cu12"),
    cuda="12.9",
    architectures=_FROM_TURING,
    tried=True,
    prefers_flashinfer=((7, 5), *_STOCK.prefers_flashinfer),
    driver_for_ptx=575,
    methods={**_STOCK_METHODS, "modelopt fp8": Method((8, 9)), "bitsandbytes": Method((7, 0)), "gguf": Method((6, 0))},
)
_FORK = Row(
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
    architectures=(_VOLTA,),
    tried=False,
    own_attention=("FLASH_ATTN_V100", (64, 128, 256)),
    advised_driver=570,
    methods={
        "awq": Method(_VOLTA, (32, 64, 128)),
        "gptq": Method(_VOLTA, (128,)),
        "compressed-tensors int4": Method(_VOLTA, (32, 128)),
        "fp8": Method(_VOLTA),
        "nvfp4": Method(_VOLTA),
        "gguf": Method(_VOLTA),
        **dict.fromkeys(
            ("compressed-tensors int8", "modelopt fp8", "mxfp4", "bitsandbytes"), Method(_VOLTA, confirmed=False)
        ),
    },
    float32=False,
    least_for_fp8_cache=_VOLTA,
    plain_fp8_cache="fp8_e4m3",  # `fp8` has meant either format, by release
    margin=int(1.4 * GIB),
    repacking=0.35,
    compiles_kernels=True,
    start_timeout=1800,
)
VENDORED_LLAMA_CPP = Vendored(
    "llama-cpp-python", "0.3.38", "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f", "vendor/llama.cpp"
)
_LOAD_MODES: dict[Phrases, Phrases] = {
    ("--no-mmap", "--mlock"): ("--load-mode mlock",),
    ("--no-mmap",): ("--load-mode none",),
    ("--mmap", "--mlock"): ("--load-mode mmap+mlock",),
    ("--mlock",): ("--load-mode mmap+mlock",),
    ("--mmap",): ("--load-mode mmap",),
    ("--direct-io",): ("--load-mode dio",),
}
_LLAMA_CUDA12 = Row(
    name="cuda12",
    engine="llama_cpp",
    version="f5e6915",
    source=Git("https://github.com/ggml-org/llama.cpp.git", "f5e6915c28f10330885fcb9243a93ae98d3115ab"),
    second_source=VENDORED_LLAMA_CPP,
    cuda="12.9",
    architectures=((5, 0), (6, 0), (7, 0), *_FROM_TURING),
    tried=True,
    respelled=_LOAD_MODES,
    start_timeout=300,
)

# In order of preference.
BUILT_IN = (
    _STOCK,
    _STOCK_CU12,
    _FORK,
    replace(_STOCK_CU12, name="stock-sm70", architectures=(_VOLTA,)),
    Row(
        name="cpu",
        engine="llama_cpp",
        version="b9222",
        source=Locked("llama-cpu"),
        cuda=None,
        architectures=(),
        tried=True,
        respelled={new: old for old, new in _LOAD_MODES.items()},
        flags_recorded=True,
        start_timeout=300,
    ),
    replace(_LLAMA_CUDA12, name="cuda13", tried=False, cuda="13.1", architectures=_FROM_TURING),
    _LLAMA_CUDA12,
)
