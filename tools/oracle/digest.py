"""Writes what the planner needs of the engines' answers into the collection. It runs in the development environment."""

import importlib
import json
import re
import sys
from collections import defaultdict
from typing import Any

from .corpus import FOLDER, cases, load

CORE = FOLDER.parents[1] / "plugins/plugin_utils/_types"
SUPPORT = CORE.parent / "_engines/vllm"
LOCKS = ("vllm-stock", "vllm-cu12")
# Only these say something about an architecture. Other errors may be the fault of the sample's config.
_VERDICTS = {
    "is not supported anymore": "has dropped",
    "are not supported for now": "does not know",
    "does not dispatch through": "cannot build",
    "Argument position_ids not found": "cannot build",
    "requires DeepGEMM": "lacks the library DeepGEMM for",
}
_NEEDS_A_CARD = ("backend", "capability", "requires", "supported on", "SM", "FlexAttention", "bfloat16 only")


def _support(lock: str) -> dict[str, Any]:
    registry, answers = load(f"{lock}/architectures"), load(f"{lock}/answers")
    traits = {name: entry["traits"] for name, entry in registry.items() if "traits" in entry}
    refused = {name: "has dropped" for name, entry in registry.items() if "dropped_after" in entry}
    refused |= {name: "lacks a Python package for" for name, entry in registry.items() if "error" in entry}
    samples: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for name, case in cases().items():
        for architecture in [] if case.flags else case.files.get("config.json", {}).get("architectures", ()):
            samples[architecture] += [answers[name]] if name in answers else []
    lacks_cards: dict[str, list[str]] = {}
    for name, found in samples.items():
        by_card = [answer["cards"] for answer in found if "cards" in answer]
        if built := [cards for cards in by_card if any("error" not in build for build in cards.values())]:
            if name not in traits and found[0]["class"].startswith("Transformers"):
                traits[name] = traits[found[0]["class"]]
                refused.pop(name, None)
            if name in traits:  # what was built counts for more than what the class declares
                encoder = {"encoder"} if all(cards["9.0"].get("layers") == {} for cards in built) else set()
                traits[name] = sorted({*traits[name]} - {"encoder"} | encoder | {*_parallel_traits(found)})
            failing = [card for card in built[0] if all(_is_the_cards(cards[card]) for cards in built)]
            lacks_cards |= {name: sorted(failing)} if failing else {}
            continue
        errors = [answer.get("error") or answer["cards"]["9.0"]["error"] for answer in found]
        for words, verdict in _VERDICTS.items():
            if any(words in error for error in errors):
                refused.setdefault(name, verdict)
                traits.pop(name, None)
    families = sorted(load(f"{lock}/config_classes"))
    known = {"traits": traits, "refused": refused, "lacks_cards": lacks_cards, "inexact": [], "families": families}
    return known | _limits(lock)


def _limits(lock: str) -> dict[str, Any]:
    limits, answers = load(f"{lock}/limits"), load(f"{lock}/answers")
    shape_of = importlib.import_module("ansible_collections.gpulab.llm.plugins.plugin_utils._model.config_shape")
    configs = {answers[name].get("class"): files.get("config.json") for name, files in load("published").items()}
    lacks_cache = {}
    for name in filter(None, configs):
        by_cache = limits.get(f"caches of {name}", {})
        failing = {
            cache: [card for card, build in builds.items() if _fails(card, build)] for cache, builds in by_cache.items()
        }
        if any(failing.values()):
            layers = shape_of.from_config(configs[name], frozenset()).layers
            lacks_cache[name] = {"widths": sorted({layer.key_width for layer in layers if layer.attends}), **failing}
    by_checkpoint = limits["e5m2 with"]
    return {
        # A checkpoint may name a method that vLLM takes for another.
        "quantizations": sorted(
            {*limits["quantizations"], *["auto-round"] * ("error" not in by_checkpoint["auto-round"])}
        ),
        "without_e5m2": sorted(name for name, found in by_checkpoint.items() if "e5m2" in found.get("error", "")),
        "whole_items": {name: found for name, found in limits["whole items"].items() if found and "error" not in found},
        "lacks_cache": lacks_cache,
    }


def _fails(card: str, build: dict[str, Any]) -> bool:
    """Triton has no fp8 before 8.9, which 0.19.1 finds out only when it compiles the kernel."""
    in_triton = any(name.startswith("TRITON") for name in build.get("backends", ()))
    return bool(re.search("(?i)backend|fp8", build.get("error", ""))) or (in_triton and card in ("8.0", "8.6"))


def _parallel_traits(found: list[dict[str, Any]]) -> list[str]:
    errors = [build.get("error", "") for answer in found for build in answer.get("tensor_parallel", {}).values()]
    # The sizes of the language model are checked earlier, with a message. An encoder's only fail an assertion.
    signs = {"never_splits": "does not support tensor parallel", "splits_encoder": "AssertionError"}
    return [trait for trait, sign in signs.items() if any(sign in error for error in errors)]


def _is_the_cards(build: dict[str, Any]) -> bool:
    return any(words in build.get("error", "") for words in _NEEDS_A_CARD)


def _parsers(lock: str) -> dict[str, Any]:
    shapes = {shape: [one["tools"], one["reasoning"], one["tokens"]] for shape, one in load(f"{lock}/parsers").items()}
    return {**load(f"{lock}/parser_names"), "shapes": shapes}


def _config_classes() -> dict[str, Any]:
    """The newest release's, with only the keys that our own code names."""
    source = "".join(path.read_text() for path in [*CORE.glob("config_*.py"), CORE.parent / "_engines/vllm/model.py"])
    found = {}
    for family, known in (load(f"{LOCKS[1]}/config_classes") | load(f"{LOCKS[0]}/config_classes")).items():
        aliases = {alias: real for alias, real in known.get("aliases", {}).items() if f'"{alias}"' in source}
        defaults = {k: v for k, v in known.get("defaults", {}).items() if f'"{k}"' in source or k in aliases.values()}
        entry = {"defaults": defaults, "aliases": aliases, "text": known.get("text")}
        entry["layer_types"] = _period(known.get("layer_types", []))
        found[family] = {key: value for key, value in entry.items() if value}
    return {family: entry for family, entry in found.items() if entry}


def _period(names: list[str]) -> list[str]:
    lengths = (n for n in range(1, len(names) + 1) if all(name == names[i % n] for i, name in enumerate(names)))
    return names[: next(lengths, 0)]


def _dump(data: dict[str, Any], depth: int) -> str:
    """A line for each entry at that depth."""

    def shown(value: Any) -> str:
        return (
            _dump(value, depth - 1)
            if depth > 1 and isinstance(value, dict)
            else json.dumps(value, separators=(",", ":"))
        )

    return "{\n" + ",\n".join(f"{json.dumps(key)}: {shown(data[key])}" for key in sorted(data)) + "\n}"


def main() -> None:
    sys.path[:0] = [str(FOLDER.parents[1] / name) for name in ("collections", "molecule", "tests")]
    (CORE / "config_classes.json").write_text(_dump(_config_classes(), 1) + "\n")
    supports = {lock: _support(lock) for lock in LOCKS}
    for lock, support in supports.items():
        (SUPPORT / f"{lock}.json").write_text(_dump(support, 2) + "\n")
        (SUPPORT / f"{lock}.parsers.json").write_text(_dump(_parsers(lock), 2) + "\n")
    # The planner is now tried on the corpus, and told where it is wrong.
    replay = importlib.import_module("oracle_replay")
    missed = {lock: replay.architectures_missed(lock) for lock in LOCKS}
    for lock, support in supports.items():
        (SUPPORT / f"{lock}.json").write_text(_dump({**support, "inexact": missed[lock]}, 2) + "\n")
        print(f"{lock}: the estimate misses {', '.join(missed[lock]) or 'no architecture'}")


if __name__ == "__main__":
    main()
