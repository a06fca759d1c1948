"""`python -m oracle.ask LOCK FOLDER [PART]`, in that lock's Python, writes vLLM's answers into the folder.

PART is a regular expression. With it, only the cases whose names match are asked again, or the "registry".
"""

import contextlib
import functools
import gc
import json
import os
import re
import signal
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

from . import card, questions, registry
from .corpus import Case, cases, save

CAPABILITIES = ((9, 0), (8, 6), (7, 5), (8, 0), (8, 9), (10, 0), (12, 0))
_WHOLE_AT = CAPABILITIES[:2]  # a default config is measured only there, which saves most of the time
_ONLY_IN = {"vllm-cu12": ((7, 0),)}  # it can be built for Volta
_TENSOR_SIZES = (2, 4, 8)
_SECONDS = 120


def attempt(question: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
    signal.alarm(_SECONDS)
    try:
        return question(*arguments)
    except (Exception, SystemExit) as failure:
        return {"error": questions.said(failure)}
    finally:
        signal.alarm(0)


def too_long(*_: object) -> None:
    raise TimeoutError


def forget_the_card() -> None:
    remembering = ("vllm.v1.attention", "vllm.platforms.cuda", "vllm.utils.flashinfer", "vllm.utils.deep_gemm")
    for name, module in list(sys.modules.items()):
        for value in list(vars(module).values()) if name.startswith(remembering) else ():
            if isinstance(value, functools._lru_cache_wrapper):
                value.cache_clear()


def answers_about(case: Case, capabilities: tuple[tuple[int, int], ...]) -> dict[str, Any]:
    def build(capability: tuple[int, int], size: int, whole: bool) -> dict[str, Any]:
        card.CARD.capability = capability
        forget_the_card()
        return attempt(questions.build, files, case.flags, found, capability, size, whole)

    card.CARD.capability = capabilities[0]
    files, remote = questions.without_remote_code(case.files)
    found = attempt(questions.read, files, case.flags) | ({"remote_code": True} if remote else {})
    if "error" in found:
        return found
    is_sample = case.published and not case.flags
    builds = {"{}.{}".format(*one): build(one, 1, is_sample or one in _WHOLE_AT) for one in capabilities}
    found["cards"] = builds
    for answer in list(builds.values())[len(_WHOLE_AT) :]:
        answer.pop("layers", None)  # they only help to find out why an estimate is wrong
    if "error" not in builds["9.0"] and not case.flags:
        sizes = {str(size): build(capabilities[0], size, is_sample) for size in _TENSOR_SIZES}
        found["tensor_parallel"] = {
            size: {key: answer[key] for key in ("error", "cache") if key in answer} for size, answer in sizes.items()
        }
    return found


def main(lock: str, folder: str, part: str = "") -> None:
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGALRM, too_long)
    card.plug_in()
    path = Path(folder, lock, "answers.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    if re.search(part, "registry"):
        save(path.with_name("architectures.json"), registry.architectures())
        save(path.with_name("config_classes.json"), registry.config_classes())
    gc.freeze()
    gc.set_threshold(100_000)
    corpus, earlier = cases(), json.loads(path.read_text()) if part and path.exists() else {}
    answers = {name: answer for name, answer in earlier.items() if name in corpus}
    for name in filter(re.compile(part).search, corpus):
        with contextlib.redirect_stdout(None), patch.dict(os.environ):  # some models set vLLM's variables
            answers[name] = answers_about(corpus[name], (*CAPABILITIES, *_ONLY_IN.get(lock, ())))
        print(lock, name, answers[name].get("error", ""), flush=True)
        save(path, answers)
    os._exit(0)  # torch takes long to end


if __name__ == "__main__":
    main(*sys.argv[1:])
