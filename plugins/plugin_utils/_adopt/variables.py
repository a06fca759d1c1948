"""Which of a launch's variables go into `env`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .._engines import ENGINES
from .._engines.vllm.engine import IDLE_VARIABLES
from . import places
from .flags import Option, holds_secret
from .words import Command, Note, unresolved

_SECRET = re.compile(r"(^|_)(API_?KEYS?|KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASS|AUTH|CREDENTIALS?)(_FILE)?$")
_READ_ELSEWHERE = re.compile(r"(CUDA|NVIDIA)_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|LLAMA_ARG_\w+")
# llama.cpp's variables that are not named after their flags.
_FLAG_NAMES = {
    "batch": "batch-size", "ubatch": "ubatch-size", "dio": "direct-io", "rope_scaling_type": "rope-scaling",
    "static_path": "path", "endpoint_metrics": "metrics", "endpoint_props": "props", "endpoint_slots": "slots",
    "think": "reasoning-format", "think_budget": "reasoning-budget", "think_budget_message": "reasoning-budget-message",
    "spec_draft_cache_type_k": "spec-draft-type-k", "spec_draft_cache_type_v": "spec-draft-type-v",
    "spec_draft_hf_repo": "spec-draft-hf", "checkpoint_every_nt": "checkpoint-every-n-tokens",
}  # fmt: skip
_OURS_TO_SET = re.compile(
    r"(LD_LIBRARY_|PYTHON|CUDA_)?PATH|(HF_)?HOME|(HF_\w+|TRANSFORMERS)_(CACHE|ENDPOINT|TRANSFER)|NVIDIA_(?!VISIBLE)\w+|"
    r"VIRTUAL_ENV|CONDA_\w+|VLLM_USE_MODELSCOPE|VLLM_CACHE_ROOT|(TRITON|TORCHINDUCTOR)_CACHE_DIR|(?i:\w+_proxy)"
)
_FOR_ENGINES = re.compile(
    r"(CUDA|VLLM|NCCL|GGML|LLAMA|PYTORCH|TORCH\w*|TRITON|FLASH\w*|OMP|MKL|GLOO|HF|LD|TOKENIZERS)_"
)
_OTHER_ENGINE = {"vllm": ("GGML_", "LLAMA_"), "llama_cpp": ("VLLM_", "PYTORCH_")}


def environment(engine: str, command: Command, notes: list[Note]) -> dict[str, str]:
    kept = {}
    for name, word in command.env.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):  # not shown, as it may be a piece of a key
            notes.append(Note(word.line, "unresolved", "A variable here has no proper name, and is left out."))
        elif _SECRET.search(name.upper()) or holds_secret(word.text):
            variable = "llm_hf_token" if re.match(r"HF|HUGGING", name) else "llm_api_key" if "KEY" in name else None
            fix = f"Set `{variable}`, from a vault." if variable else "`env` is no place for a secret."
            notes.append(Note(word.line, "secret", f"`{name}` is left out. {fix}"))
        elif name in IDLE_VARIABLES:
            notes.append(Note(word.line, "hazard", f"Nothing reads `{name}`, so it is left out.{IDLE_VARIABLES[name]}"))
        elif _OURS_TO_SET.fullmatch(name) or (name == "CUDA_HOME" and command.container):
            notes.append(Note(word.line, "changed", f"`{name}` is left out: our install and its unit see to that."))
        elif word.unknown and (_FOR_ENGINES.match(name) or _READ_ELSEWHERE.fullmatch(name)):
            notes.append(unresolved(word, f"`{name}`"))
        elif _READ_ELSEWHERE.fullmatch(name):
            continue
        elif not _FOR_ENGINES.match(name) or name.startswith(_OTHER_ENGINE[engine]):
            notes.append(Note(word.line, "changed", f"`{name}` is left out, as it is no setting of this engine's."))
        else:
            is_inside = command.container and word.text.startswith("/")
            kept[name] = places.host_path(word, command, notes) if is_inside else word.text
            if name.startswith("VLLM_") and name not in ENGINES["vllm"].flags.variables:
                notes.append(Note(word.line, "hazard", f"Stock vLLM does not read `{name}`. It is kept, for a fork."))
    return kept


def llama_cpp_options(command: Command, notes: list[Note]) -> Iterator[Option]:
    """llama.cpp also takes its flags as variables."""
    flag_table = ENGINES["llama_cpp"].flags
    for name, word in command.env.items():
        if name.startswith("LLAMA_ARG_") and not word.unknown and not _SECRET.search(name):
            stem = name.removeprefix("LLAMA_ARG_").lower()
            flags = [flag_table.long_name(form) for form in (_FLAG_NAMES.get(stem, stem), stem.removeprefix("n_"))]
            if flag := next((flag for flag in flags if flag in flag_table.takes), None):
                # Its being there says no, whatever its value.
                yield Option(flag, word.line, [] if stem.startswith("no_") and flag != "--no-host" else [word])
            else:
                notes.append(Note(word.line, "unresolved", f"`{name}` is left out. Put its flag in `args`."))
