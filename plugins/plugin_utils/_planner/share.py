"""What the lab's plan gives one host. It passes from one task to the next as JSON."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypedDict

from ...module_utils._contract.state import Assignment
from ...module_utils._contract.state_file import assignment_json, read_assignment
from .._types.problems import Problem, error
from .repositories import Described


@dataclass(frozen=True)
class Share:
    names: Sequence[str]  # of `llm_lab_models`
    # For each model that stays only until it answers elsewhere, the hosts to wait for. None: not in this run.
    leaving: Mapping[str, Sequence[str] | None] = field(default_factory=dict)
    quantizations: Mapping[str, Sequence[str]] = field(default_factory=dict)  # for `:auto`, each with its reason
    described: Mapping[str, Described] = field(default_factory=dict)
    assignment: Assignment | None = None
    errors: Sequence[Problem] = ()  # of the lab as a whole


class SentShares(TypedDict):
    common: str
    shares: dict[str, str]  # by host


def write_shares(shares: Mapping[str, Share], assignment: Assignment, errors: Sequence[Problem]) -> SentShares:
    common = [assignment_json(assignment), [[one.model, one.check, one.message] for one in errors]]
    own = {host: json.dumps([one.names, one.leaving, one.quantizations, one.described]) for host, one in shares.items()}
    return {"common": json.dumps(common), "shares": own}


def read_share(common: str, own: str) -> Share:
    (assignment, errors), (names, leaving, quantizations, described) = json.loads(common), json.loads(own)
    return Share(names, leaving, quantizations, described, read_assignment(assignment), [error(*one) for one in errors])
