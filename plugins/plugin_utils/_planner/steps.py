"""Planning from first to last. The caller supplies what needs I/O."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Protocol

from ...module_utils._contract.survey import ModelFacts, Survey
from .._changes.difference import Changes
from .._changes.offline import AskBundle
from .._config.settings import Settings, parse_settings
from .._core.host import read_host, with_assumed_cards
from .._core.problems import Refusal, error
from .._core.spec import HubId
from .gateway_checks import Gateways, check_reach
from .locate import AskHub, locate_models
from .plan import Plan, Planner
from .spanning import Peers


class OpenBundle(AskBundle, Protocol):
    def describe(self, model: HubId, revision: str) -> tuple[str, ModelFacts]: ...


def plan_host(
    name: str,
    variables: Mapping[str, Any],
    survey: Callable[[Settings], Survey],
    hub: Callable[[Settings], AskHub],
    open_bundle: Callable[[str], OpenBundle],
    runtime_digest: str,
    *,
    applying: bool,
    peers: Peers | None = None,
    held_back: frozenset[str] = frozenset(),
    renewed: frozenset[str] = frozenset(),
    gateways: Gateways | None = None,
) -> tuple[Settings, Plan]:
    settings, problems, usable = parse_settings(variables)
    if applying and settings.assume_gpus is not None:
        problems.append(error(None, "input", "`llm_assume_gpus` is for the plan playbook only. Take it out."))
        usable = False
    # One model's mistake leaves the others to be planned. With a variable wrong, all else would mislead.
    if not usable:
        return settings, Plan(None, problems)
    found = survey(settings)
    try:
        bundle = open_bundle(settings.bundle) if settings.bundle else None
        host = read_host(name, found)
        host = host if settings.assume_gpus is None else with_assumed_cards(host, settings.assume_gpus)
    except Refusal as refusal:
        return settings, Plan(None, [*problems, error(None, refusal.check, refusal.message)])
    models = locate_models(settings, found, host.state, bundle.describe if bundle else hub(settings))
    plan = Planner(settings, host, models, bundle, peers, runtime_digest, applying, held_back, renewed).plan()
    plan = replace(
        plan, problems=[*problems, *plan.problems, *check_reach(plan.models, gateways or {}, settings, name)]
    )
    return settings, replace(plan, changes=Changes()) if plan.errors or host.assumed else plan
