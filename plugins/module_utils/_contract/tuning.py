"""A tuning between a run and a model's launcher. Root writes the request, and the launcher its progress.

The request lies under /run, so a reboot ends the tuning. Its time of change says that a run still follows it.
"""

from __future__ import annotations

from pathlib import Path
from typing import Literal, TypedDict

from .._system.files import read_json
from .paths import RECORDS, TUNINGS
from .shapes import fits

TUNED = "It is being tuned."  # ends the launcher's status, which otherwise is that of a loan
UNFOLLOWED_SECONDS = 180  # after which the launcher gives up
TURNS = 3  # of an agent's conversation
Use = Literal["chat", "agents", "batch"]


class Workload(TypedDict):
    use: Use
    prompt_tokens: int  # roughly, of a prompt or of a turn
    answer_tokens: int
    clients: int  # for `batch`
    rounds: int  # 0 for as many as make the trial worth its load


class TrialSpec(TypedDict):
    number: int
    argv: list[str]
    env: dict[str, str]
    unset: list[str]  # variables of the unit that it does without
    port: int  # on loopback, where no client looks for it
    needs: list[int]
    claims: dict[str, int]
    workload: Workload
    cut_after: float  # seconds of the workload
    answers_below: float  # the greedy answers are asked for only if it took less
    stress: list[int] | None  # how many prompts at once, and of how many tokens
    seconds: float  # for all of it


class TuningRequest(TypedDict):
    id: str
    until: float
    trial: TrialSpec | None


class Measured(TypedDict):
    failure: str | None
    seconds: float  # of the workload, had each answer been as long as allowed
    is_cut: bool  # then it takes longer than that
    rounds: int
    first_token_seconds: float | None
    tokens_per_second: float | None
    answers: list[str]
    memory: int | None  # on its fullest card, or in RAM
    load_seconds: float


class Progress(TypedDict):
    id: str
    number: int  # of the trial that it has last taken up
    doing: str
    result: Measured | None
    ended: str | None  # why


_NUMBER = (int, float)
_MEASURED = {
    "failure": (str, None), "seconds": _NUMBER, "is_cut": bool, "rounds": int, "first_token_seconds": (*_NUMBER, None),
    "tokens_per_second": (*_NUMBER, None), "answers": [str], "memory": (int, None), "load_seconds": _NUMBER,
}  # fmt: skip
_PROGRESS = {"id": str, "number": int, "doing": str, "result": (_MEASURED, None), "ended": (str, None)}


def unmeasured(failure: str | None = None) -> Measured:
    return {
        "failure": failure, "seconds": 0, "is_cut": False, "rounds": 0, "first_token_seconds": None,
        "tokens_per_second": None, "answers": [], "memory": None, "load_seconds": 0,
    }  # fmt: skip


def request_file(name: str) -> Path:
    """`name` is that of the unit, without .service."""
    return Path(TUNINGS, f"{name}.json")


def progress_file(name: str) -> Path:
    return Path(RECORDS, name, "tuning.json")


def read_request(name: str) -> TuningRequest | None:
    stored = read_json(request_file(name))
    return TuningRequest(id=stored["id"], until=stored["until"], trial=stored["trial"]) if stored else None


def read_progress(name: str, tuning_id: str) -> Progress | None:
    """The unit wrote it, and an engine may be anything."""
    stored = read_json(progress_file(name), limit=2**16)
    if not fits(stored, _PROGRESS) or stored["id"] != tuning_id:
        return None
    return Progress(
        id=tuning_id, number=stored["number"], doing=stored["doing"], result=stored["result"], ended=stored["ended"]
    )
