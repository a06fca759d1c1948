"""Which of a launch's variables go into `env`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .._engines.advice import IDLE_VARIABLES
from .._engines.spelling import SPELLINGS
from .docker import unresolved
from .flags import Option, holds_secret
from .words import Command, Note

_SECRET = re.compile(r"(^|_)(API_?KEYS?|KEY|TOKEN|SECRET|PASSWORD|PASS)(_FILE)?$")
_READ_ELSEWHERE = re.compile(r"(CUDA|NVIDIA)_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|LLAMA_ARG_\w+")
_OURS_TO_SET = re.compile(
    r"(LD_LIBRARY_|PYTHON|CUDA_)?PATH|(CUDA_|HF_)?HOME|(HF_\w+|TRANSFORMERS)_(CACHE|ENDPOINT|TRANSFER)|NVIDIA_\w+|"
    r"VIRTUAL_ENV|CONDA_\w+|VLLM_USE_MODELSCOPE|VLLM_CACHE_ROOT|(TRITON|TORCHINDUCTOR)_CACHE_DIR|(?i:\w+_proxy)"
)
_FOR_ENGINES = re.compile(
    r"(CUDA|VLLM|NCCL|GGML|LLAMA|PYTORCH|TORCH\w*|TRITON|FLASH\w*|OMP|MKL|GLOO|HF|LD|TOKENIZERS)_"
)
_OTHER_ENGINE = {"vllm": ("GGML_", "LLAMA_"), "llama_cpp": ("VLLM_", "PYTORCH_")}


def environment(engine: str, command: Command, notes: list[Note]) -> dict[str, str]:
    kept = {}
    for name, word in command.env.items():
        if _SECRET.search(name.upper()) or holds_secret(word.text):
            variable = "llm_hf_token" if re.match(r"HF|HUGGING", name) else "llm_api_key" if "KEY" in name else None
            fix = f"Set `{variable}`, from a vault." if variable else "`env` is no place for a secret."
            notes.append(Note(word.line, "secret", f"`{name}` is left out. {fix}"))
        elif name in IDLE_VARIABLES:
            notes.append(Note(word.line, "hazard", f"Nothing reads `{name}`, so it is left out.{IDLE_VARIABLES[name]}"))
        elif _OURS_TO_SET.fullmatch(name):
            notes.append(Note(word.line, "changed", f"`{name}` is left out: our install and its unit see to that."))
        elif word.unknown:
            notes.append(unresolved(word, f"`{name}`"))
        elif _READ_ELSEWHERE.fullmatch(name):
            continue
        elif not _FOR_ENGINES.match(name) or name.startswith(_OTHER_ENGINE[engine]):
            notes.append(Note(word.line, "changed", f"`{name}` is left out, as it is no setting of this engine's."))
        else:
            kept[name] = word.text
            if name.startswith("VLLM_") and name not in SPELLINGS["vllm"].variables:
                notes.append(Note(word.line, "hazard", f"Stock vLLM does not read `{name}`. It is kept, for a fork."))
    return kept


def llama_cpp_options(command: Command, notes: list[Note]) -> Iterator[Option]:
    """llama.cpp also takes its flags as variables."""
    spelling = SPELLINGS["llama_cpp"]
    for name, word in command.env.items():
        if name.startswith("LLAMA_ARG_") and not word.unknown and not _SECRET.search(name):
            stem = name.removeprefix("LLAMA_ARG_").lower()
            flags = [spelling.long_name(form) for form in (stem, stem.removeprefix("n_"))]
            if flag := next((flag for flag in flags if flag in spelling.takes), None):
                yield Option(flag, word.line, [word])
            else:
                notes.append(Note(word.line, "unresolved", f"`{name}` is left out. Put its flag in `args`."))
