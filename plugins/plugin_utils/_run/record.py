"""What passes from task to task. An action takes the host's record, and its result is the next, `_llm_run`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, TypedDict, cast

from ...module_utils._contract.work import UnitWork, Work

if TYPE_CHECKING:
    from ...module_utils._contract.services import AgentFacts
    from ...module_utils._contract.survey import GatewayFacts
    from .._lab.comparison import HostSummary
    from .._planner.share import SentShares
    from .._planner.spanning import NodeSummary
    from .._report.targets import Target

RECORD, LAB_RECORD = "_llm_run", "_llm_lab"
Purpose = Literal["plan", "site", "bundle"]


class GatewayRun(TypedDict):
    facts: GatewayFacts
    is_current: bool  # its plan has nothing to do, so those facts hold for the whole run
    is_connected: bool  # and all hosts have its certificate
    early_files: list[str]


class HostRun(TypedDict):
    purpose: Purpose
    gateway: GatewayRun | None
    # From the survey. What passes as JSON does so because Ansible would walk all of it in each task.
    survey: str | None
    has_others: bool  # hosts, that its plan depends on
    unknown_gateways: list[str]  # that have no plan in this run, and have to be asked for their addresses
    spans: bool  # it may run a node of a model over several hosts
    nodes: dict[str, NodeSummary]
    # What the other hosts gave its plan, for a later one.
    share: SentShares | None
    peers: dict[str, dict[str, NodeSummary]] | None
    gateways: dict[str, list[str]]
    # From the plan.
    summary: HostSummary | None
    compares: bool  # with the plans of other hosts
    document: str | None  # for a bundle
    agent: AgentFacts | None  # if this run leaves it as it is
    is_former_gateway: bool
    work: Work
    urls: dict[str, str]
    targets: list[Target] | None  # for Prometheus
    renewed: list[str]
    leaving: list[str]  # models that stay only until they answer on their new hosts
    # While the work is done.
    held_back: list[str]  # models whose jobs have failed
    waves: list[int | None]  # for each, the index of the step that it takes then
    step: int | None  # the one that it is taking
    units: UnitWork  # what the role `units` is to do now
    began: float
    failures: dict[str, str]  # by unit, why its last start failed
    failed_units: list[str]  # before any rollback
    # The outcome.
    errors: list[str]
    lab_errors: int  # which are printed already
    has_failed: bool
    is_done: bool  # its models are as the inventory says
    is_finished: bool  # and the last play has nothing for it


class LabRun(TypedDict):
    """One for all hosts."""

    play: str
    ask: list[str]  # hosts outside this batch, without whose surveys nothing can be placed
    silent: list[str]
    needs_more: bool  # those surveys, the gateways' addresses, or the nodes of a model that spans hosts
    shares: SentShares | None


def no_units() -> UnitWork:
    return {
        "stops": [], "remove": [], "files": [], "keys": [], "links": [], "reload": False, "start": [], "queue": [],
    }  # fmt: skip


def no_work() -> Work:
    return {
        "accounts": [], "folders": [], "runtime": None, "jobs": {}, "engines": [], "agent": None, "state": None,
        "steps": [], "prune": [], "summary": [],
    }  # fmt: skip


def new_run(purpose: Purpose = "site") -> HostRun:
    return {
        "purpose": purpose, "gateway": None, "survey": None, "has_others": False,
        "unknown_gateways": [], "spans": False, "nodes": {},
        "share": None, "peers": None, "gateways": {}, "summary": None, "compares": False, "document": None,
        "agent": None, "is_former_gateway": False, "work": no_work(), "urls": {}, "targets": None, "renewed": [],
        "leaving": [], "held_back": [], "waves": [], "step": None, "units": no_units(), "began": 0, "failures": {},
        "failed_units": [], "errors": [], "lab_errors": 0, "has_failed": False, "is_done": False, "is_finished": False,
    }  # fmt: skip


def run_in(result: Mapping[str, Any]) -> HostRun:
    """Without `changed` and whatever else Ansible has added. A task that fails leaves no record."""
    return cast(HostRun, {key: result[key] for key in HostRun.__annotations__}) if "purpose" in result else new_run()


def with_errors(run: HostRun, errors: list[str]) -> HostRun:
    """They are put off until the task `_fail`, since Ansible would print the whole record of a task that fails."""
    return {**run, "errors": [*run["errors"], *errors], "has_failed": run["has_failed"] or bool(errors)}
