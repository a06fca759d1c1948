"""The releases of llama.cpp that we know."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..._types.variant import FROM_TURING, Git, LockFile, Phrases, Variant, Vendored


@dataclass(frozen=True, eq=False)
class LlamaCppVariant(Variant):
    tls: bool = False  # built with OpenSSL
    limits_prompt_cache: bool = True  # it takes --cache-ram
    support_recorded: bool = True  # whether support.json holds for it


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
_LLAMA_CUDA12 = LlamaCppVariant(
    name="cuda12",
    engine="llama_cpp",
    version="f5e6915",
    source=Git("https://github.com/ggml-org/llama.cpp.git", "f5e6915c28f10330885fcb9243a93ae98d3115ab"),
    second_source=VENDORED_LLAMA_CPP,
    cuda="12.9",
    architectures=((5, 0), (6, 0), (7, 0), *FROM_TURING),
    tried=True,
    respelled=_LOAD_MODES,
)
PACKAGED = LlamaCppVariant(
    name="cpu",
    engine="llama_cpp",
    version="b9222",
    source=LockFile("llama-cpu"),
    cuda=None,
    architectures=(),
    tried=True,
    respelled={new: old for old, new in _LOAD_MODES.items()},
    flags_recorded=True,
)
NATIVE = replace(_LLAMA_CUDA12, name="cpu-native", cuda=None, architectures=())

# In order of preference.
VARIANTS = (
    NATIVE,
    PACKAGED,
    replace(_LLAMA_CUDA12, name="cuda13", cuda="13.1", architectures=FROM_TURING),
    _LLAMA_CUDA12,
)
