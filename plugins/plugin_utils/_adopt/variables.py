"""Which of a launch's variables go into `env`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .._engines import ENGINES
from . import places
from .engines import ADOPTERS, SETTING_PREFIXES, VARIABLE_PREFIXES, any_of, of_all
from .flags import Option, holds_secret
from .words import Command, Note, unresolved

_SECRET = re.compile(r"(^|_)(API_?KEYS?|KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASS|AUTH|CREDENTIALS?)(_FILE)?$")
_FLAG_PREFIX = any_of(lambda adopter: adopter.flag_prefixes)
_READ_ELSEWHERE = re.compile(rf"(CUDA|NVIDIA)_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|{_FLAG_PREFIX}\w+")
_IDLE = {name: fix for adopter in ADOPTERS.values() for name, fix in adopter.idle_variables.items()}
_REPLACED = of_all(lambda adopter: adopter.replaced_variables)
_OURS_TO_SET = re.compile(
    r"(LD_LIBRARY_|PYTHON|CUDA_)?PATH|(HF_)?HOME|(HF_\w+|TRANSFORMERS)_(CACHE|ENDPOINT|TRANSFER)|NVIDIA_(?!VISIBLE)\w+|"
    r"VIRTUAL_ENV|CONDA_\w+|(TRITON|TORCHINDUCTOR)_CACHE_DIR|(?i:\w+_proxy)"
)
_FOR_LIBRARIES = re.compile(r"(CUDA|NCCL|TORCH\w*|TRITON|FLASH\w*|OMP|MKL|GLOO|HF|LD|TOKENIZERS)_")


def environment(engine: str, command: Command, notes: list[Note]) -> dict[str, str]:
    adopter, kept = ADOPTERS[engine], {}
    own_prefixes = adopter.variable_prefixes + adopter.setting_prefixes
    for name, word in command.env.items():
        for_library, for_engine = _FOR_LIBRARIES.match(name), name.startswith(VARIABLE_PREFIXES + SETTING_PREFIXES)
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):  # not shown, as it may be a piece of a key
            notes.append(Note(word.line, "unresolved", "A variable here has no proper name, and is left out."))
        elif _SECRET.search(name.upper()) or holds_secret(word.text):
            variable = "llm_hf_token" if re.match(r"HF|HUGGING", name) else "llm_api_key" if "KEY" in name else None
            fix = f"Set `{variable}`, from a vault." if variable else "`env` is no place for a secret."
            notes.append(Note(word.line, "secret", f"`{name}` is left out. {fix}"))
        elif name in _IDLE:
            notes.append(Note(word.line, "hazard", f"Nothing reads `{name}`, so it is left out.{_IDLE[name]}"))
        elif _OURS_TO_SET.fullmatch(name) or name in _REPLACED or (name == "CUDA_HOME" and command.container):
            notes.append(Note(word.line, "changed", f"`{name}` is left out: our install and its unit see to that."))
        elif word.unknown and (for_library or for_engine or _READ_ELSEWHERE.fullmatch(name)):
            notes.append(unresolved(word, f"`{name}`"))
        elif _READ_ELSEWHERE.fullmatch(name):
            continue
        elif not for_library and not name.startswith(own_prefixes):
            notes.append(Note(word.line, "changed", f"`{name}` is left out, as it is no setting of this engine's."))
        else:
            is_inside = command.container and word.text.startswith("/")
            kept[name] = places.host_path(word, command, notes) if is_inside else word.text
            if hazard := adopter.variable_hazard(name, ENGINES[engine].flags):
                notes.append(Note(word.line, "hazard", hazard))
    return kept


def options(engine: str, command: Command, notes: list[Note]) -> Iterator[Option]:
    """For an engine that also takes its flags as variables."""
    adopter = ADOPTERS[engine]
    for name, word in command.env.items():
        if name.startswith(adopter.flag_prefixes) and not word.unknown and not _SECRET.search(name):
            if flag := adopter.flag_of_variable(name, word.text, ENGINES[engine].flags):
                yield Option(flag.name, word.line, [word.but(value) for value in flag.values])
            else:
                notes.append(Note(word.line, "unresolved", f"`{name}` is left out. Put its flag in `args`."))
