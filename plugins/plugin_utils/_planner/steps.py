"""Planning from first to last. The caller supplies what needs I/O."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from .._changes.difference import Changes
from .._hosts.host import read_host, with_assumed_cards
from .._models.locate import AskHub, locate_models
from .._problems import Refusal, error
from .._sharing.bundle import Bundle
from .._wishes.settings import Settings, parse_settings
from .gateway_checks import Gateways, check_reach
from .plan import Plan, Planner
from .spanning import Peers


def plan_host(
    name: str,
    variables: Mapping[str, Any],
    survey: Callable[[Settings], Mapping[str, Any]],
    hub: Callable[[Settings], AskHub],
    open_bundle: Callable[[str], Bundle],
    runtime_digest: str,
    *,
    applying: bool,
    peers: Peers | None = None,
    held_back: frozenset[str] = frozenset(),
    gateways: Gateways | None = None,
) -> tuple[Settings, Plan]:
    settings, problems = parse_settings(variables)
    if applying and settings.assume_gpus is not None:
        problems.append(error(None, "input", "`llm_assume_gpus` is for the plan playbook only. Take it out."))
    # One model's mistake leaves the others to be planned. With a variable wrong, all else would mislead.
    if any(p.severity == "error" and p.model is None and not p.message.startswith("Model ") for p in problems):
        return settings, Plan(None, problems)
    found = survey(settings)
    try:
        bundle = open_bundle(settings.bundle) if settings.bundle else None
        host = read_host(name, found)
        host = host if settings.assume_gpus is None else with_assumed_cards(host, settings.assume_gpus)
    except Refusal as refusal:
        return settings, Plan(None, [*problems, error(None, refusal.check, refusal.message)])
    models = locate_models(settings, found, host.state, bundle.describe if bundle else hub(settings))
    parcels = bundle.parcels if bundle else None
    plan = Planner(settings, host, models, parcels, peers, runtime_digest, applying, held_back).plan()
    plan = replace(
        plan, problems=[*problems, *plan.problems, *check_reach(plan.models, gateways or {}, settings, name)]
    )
    return settings, replace(plan, changes=Changes()) if plan.errors or host.assumed else plan
