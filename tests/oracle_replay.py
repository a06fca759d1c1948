"""Plans the corpus of tests/oracle, for comparison with the answers that vLLM gave about it.

The corpus has published configs, combinations of those with flags, the defaults of transformers, and edits of those.
published.json has the configs of the hub's models, cut down to the keys that matter here. Those of Phi-3.5, MiMo and
Nemotron-Super have placeholders for keys that vLLM requires and that do not affect the cache.

vLLM builds each on PyTorch's meta device, at contexts of 4096 and 32768 tokens or at its own limit. The published ones
are asked at each compute capability from 7.5 to 12.0 and over 2, 4 and 8 cards, and the others on one card of 8.6 and
one of 9.0. To list the misses, run `PYTHONPATH=collections:molecule:tests build/dev/bin/python tests/oracle_replay.py`.
"""

import functools
import json
import shlex
import sys
from typing import NamedTuple

from planning import ROOT, Lab, described
from simulation import models
from simulation.hardware import Kind, cards

sys.path.append(str(ROOT / "tools"))
from oracle import corpus

VARIANTS = {"vllm-stock": "stock", "vllm-cu12": "stock-cu12"}
LOW, HIGH = 0.98, 1.10
CASES = corpus.cases()
_UNASKED_CONTEXT = 2048  # where a config names no limit


@functools.cache
def answers(lock):
    return corpus.load(f"{lock}/answers")


def files_of(case):
    """Without weights to speak of, and with no tensor whose name tells anything."""
    weights = "consolidated.safetensors" if "params.json" in case.files else "model.safetensors"
    files = {name: models.small(content) for name, content in case.files.items()}
    return {**files, weights: models.safetensors_file({"weight": ("BF16", 2)})}


def plan(lock, name, capability="9.0", count=1, **keys):
    """On cards so large that memory decides nothing."""
    case, lab = CASES[name], Lab(cards(*[Kind("card", capability, 2**22, 0)] * count))
    lab.paths["/srv/m"] = described(files_of(case), "/srv/m")
    flags = [*case.flags, "--language-model-only", *["--trust-remote-code"] * ("remote_code" in answers(lock)[name])]
    flags += ["--tensor-parallel-size", str(count)]
    variant = "stock-sm70" if capability == "7.0" else VARIANTS[lock]
    return lab.plan({"model": "/srv/m", "variant": variant, "args": shlex.join(flags), **keys})


def _dtype(capability):
    """As the oracle asks."""
    return "bfloat16" if float(capability) >= 8 else "float16"


def _is_guess(result):
    return "is not known" in result.warnings("weights")


class Ratio(NamedTuple):
    name: str
    capability: str
    context: int
    ours: int
    theirs: int
    is_guess: bool

    @property
    def holds(self):
        return LOW * self.theirs <= self.ours <= HIGH * self.theirs


def ratios(lock, name):
    """For each card and context at which the engine has built the model."""
    answer = answers(lock)[name]
    builds = [(capability, 1, build) for capability, build in answer.get("cards", {}).items()]
    builds += [("9.0", int(size), build) for size, build in answer.get("tensor_parallel", {}).items()]
    for capability, count, build in builds:
        for context, theirs in build.get("cache", {}).items():
            keys = {"context": int(context), "dtype": _dtype(capability), "ignore": ["engine", "dtype"]}
            result = plan(lock, name, capability, count, **keys)
            if result.models:
                where = capability + f" x{count}" * (count > 1)
                yield Ratio(name, where, int(context), result["m"]["memory"]["kv_cache"], theirs, _is_guess(result))


@functools.cache
def all_ratios(lock):
    found = {name: list(ratios(lock, name)) for name in CASES if name in answers(lock)}
    return {name: one for name, one in found.items() if one}


def _tasks(case, answer):
    if answer["runner"] == "generate":
        return {"chat", "completion", "transcription"}
    if answer["convert"] != "classify" and not answer["class"].endswith("Classification"):
        return {"embedding", "rerank"}
    # The two labels of Qwen3's reranker become one score only when its weights load.
    is_scorer = answer["labels"] == 1 or any("is_original_qwen3_reranker" in flag for flag in case.flags)
    return {"rerank" if is_scorer else "classify"}


def _has_another_limit(case, answer, context):
    """The engine's `longest` is what it takes unasked. That is its limit too, but for these two kinds."""
    config = json.dumps(case.files)
    has_no_limit = answer["longest"] == _UNASKED_CONTEXT and f": {_UNASKED_CONTEXT}" not in config
    if has_no_limit or "longrope" in config:
        return context < answer["longest"]
    # RoBERTa's first two positions are padding, which the engine counts and cannot use.
    return context not in (answer["longest"], answer["longest"] - 2 * ("roberta" in config))


def disagreements(lock, name):
    """On all but the cache."""
    case, answer = CASES[name], answers(lock)[name]
    builds = answer.get("cards", {})
    if not any("error" not in build for build in builds.values()):
        result = plan(lock, name)
        if case.published and result.ok and not _is_guess(result) and not _adds_a_runner(case, result):
            yield f"accepted, and the engine says {answer.get('error') or builds['9.0']['error']}"
        return
    for capability, build in builds.items():
        result = plan(lock, name, capability, dtype=_dtype(capability))
        if result.ok == ("error" in build) and not _is_refused_for_more(result):
            yield f"at {capability}, the engine says {build.get('error')} and the plan {_errors(result)}"
        if result.ok and capability == "9.0":
            if result["m"]["task"] not in _tasks(case, answer):
                yield f"its task is {result['m']['task']}, not {_tasks(case, answer)}"
            if _has_another_limit(case, answer, result["m"]["context"]) and not _is_guess(result):
                yield f"its context is {result['m']['context']}, not {answer['longest']}"
    for size, build in answer.get("tensor_parallel", {}).items():
        result = plan(lock, name, count=int(size), ignore=["dtype", "engine"])
        if result.ok == ("error" in build) and not (result.ok and _is_guess(result)):
            yield f"over {size} cards, the engine says {build.get('error')} and the plan {_errors(result)}"


def _errors(result):
    return [problem["message"] for problem in result.problems if problem["severity"] == "error"]


def _adds_a_runner(case, result):
    return "--runner" in result["m"]["argv"] and "--runner" not in case.flags


def _is_refused_for_more(result):
    """What the oracle cannot see: kernels and types that fail only when they run, and tasks that we do not serve."""
    reasons = (
        "do not fit the shared memory", "fp8 cache needs compute capability", "overflows in float16",
        "not among the tasks we serve", "is a draft for another model",
    )  # fmt: skip
    return any(words in error for error in _errors(result) for words in reasons)


def architectures_missed(lock):
    """Those that the plan must not be sure of."""
    missed = [name for name, found in all_ratios(lock).items() if not all(ratio.holds for ratio in found)]
    return sorted({_architecture(lock, name) for name in missed if not CASES[name].flags})


def _architecture(lock, name):
    runs_it = answers(lock)[name]["class"]
    return CASES[name].files["config.json"]["architectures"][0] if runs_it.startswith("Transformers") else runs_it


if __name__ == "__main__":
    for lock in VARIANTS:
        found = all_ratios(lock)
        misses = {name: [ratio for ratio in one if not ratio.holds] for name, one in found.items()}
        for name, wrong in misses.items():
            if wrong:
                said = [f"{r.ours / (r.theirs or 1):.2f} at {r.capability} for {r.context}" for r in wrong[:3]]
                layers = json.dumps(answers(lock)[name]["cards"]["9.0"].get("layers"))
                print(f"{name}: {len(wrong)} of {len(found[name])} miss: {', '.join(said)}. The engine has {layers}.")
        for name in filter(answers(lock).get, CASES):
            for words in list(disagreements(lock, name))[:1]:
                print(f"{name}: {words}")
        print(f"{lock}: {sum(not wrong for wrong in misses.values())} of {len(found)} caches agree")
