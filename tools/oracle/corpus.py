"""The models that the engines are asked about. As a program, it writes the default configs of transformers anew."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

FOLDER = Path(__file__).resolve().parents[2] / "tests/oracle"
_IDLE_KEYS = ("transformers_version", "_name_or_path", "initializer_range", "use_cache")


class Case(NamedTuple):
    files: dict[str, Any]  # JSON, by name
    flags: list[str]
    published: bool = True  # or a default config


def load(name: str) -> Any:
    return json.loads((FOLDER / f"{name}.json").read_text())


def save(path: Path, entries: Mapping[str, Any]) -> None:
    """One line for each entry, so that a diff shows which have changed."""
    lines = (f"{json.dumps(name)}: {json.dumps(entries[name], separators=(',', ':'))}" for name in sorted(entries))
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def cases() -> dict[str, Case]:
    found = {name: Case(files, []) for name, files in load("published").items()}
    for name, lists in load("flags").items():
        found |= {f"{name} {shlex.join(flags)}": Case(found[name].files, flags) for flags in lists}
    defaults = load("defaults")
    # Where a default config lacks keys that vLLM reads, or leaves a kind of layer unused.
    edited = {f"{name}, edited": defaults[name] | keys for name, keys in load("edited").items()}
    return found | {name: Case({"config.json": config}, [], False) for name, config in (defaults | edited).items()}


def _default_configs() -> dict[str, Any]:
    """For each class of transformers that writes text, or that vLLM has a class of the same name for."""
    from transformers import CONFIG_MAPPING
    from transformers.models.auto import modeling_auto
    from vllm import ModelRegistry

    wanted = {*ModelRegistry.get_supported_archs(), *modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values()}
    configs: dict[str, Any] = {}
    for mapping in (value for name, value in vars(modeling_auto).items() if name.endswith("_MAPPING_NAMES")):
        for family, names in mapping.items():
            for name in wanted.intersection([names] if isinstance(names, str) else names):
                try:
                    config = json.loads(CONFIG_MAPPING[family]().to_json_string())
                except Exception as failure:
                    print(f"{name} has no default config: {type(failure).__name__}")
                    continue
                text = config.get("text_config") or {}
                if inner := modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(text.get("model_type")):
                    text["architectures"] = [inner]  # as published configs have it
                # A class is listed under its own family, and under those that only borrow it.
                if name not in configs or name.lower().startswith(family.replace("_", "").replace("-", "")):
                    configs[name] = {k: v for k, v in config.items() if k not in _IDLE_KEYS} | {"architectures": [name]}
    return configs


if __name__ == "__main__":
    save(FOLDER / "defaults.json", _default_configs())
