"""Planning from first to last. The caller supplies what needs I/O."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from ...module_utils._contract.survey import Survey
from .._changes.difference import Changes
from .._changes.offline import AskBundle
from .._config.settings import Settings, parse_settings
from .._types.host import Host, as_assumed, read_host
from .._types.problems import Problem, Refusal, error, listed, warning
from .._types.spec import ModelSpec
from .gateway_checks import Gateways, check_reach
from .host_checks import check_containers
from .locate import Locator, locate_models
from .plan import Plan, Planner
from .quantizations import as_chosen_before, choose_quantizations, with_quantization
from .repositories import AskHub, Described, Repositories
from .share import Share
from .spanning import Peers
from .undefined import check_host_guards, check_lists


class OpenBundle(AskBundle, AskHub, Protocol): ...


@dataclass(frozen=True)
class Surveyed:
    """A host, ready to be planned with any models of the lab besides its own."""

    settings: Settings
    survey: Survey
    host: Host
    bundle: AskBundle | None
    repositories: Repositories
    runtime_digest: str
    applying: bool

    def as_deployed(self, spec: ModelSpec) -> ModelSpec:
        is_fresh = spec.name in self.settings.refresh
        return as_chosen_before(spec, None if is_fresh else self.host.state.models.get(spec.name))

    def planner(
        self, specs: Sequence[ModelSpec], leaving: Collection[str], guesses: Mapping[str, Described]
    ) -> Planner:
        present = [spec for spec in specs if spec.state != "absent"]
        models = locate_models(
            present, self.host.state, Locator(self.settings, self.survey, self.repositories, guesses)
        )
        left = [
            ModelSpec(name, "/", state="on_demand" if self.host.deployed[name].on_demand else "started")
            for name in leaving
        ]
        settings = replace(self.settings, models=tuple(sorted([*specs, *left], key=lambda spec: spec.name)))
        return Planner(
            settings,
            self.host,
            models,
            self.bundle,
            None,
            self.runtime_digest,
            self.applying,
            leaving=frozenset(leaving),
        )

    def with_quantizations(self, specs: Sequence[ModelSpec], leaving: Collection[str]) -> list[ModelSpec]:
        specs = list(map(self.as_deployed, specs))
        undecided = [spec for spec in specs if spec.is_auto and spec.state != "absent"]
        others = [spec for spec in specs if spec not in undecided]

        def cost(chosen: Sequence[ModelSpec], guesses: Mapping[str, Described]) -> tuple[int, ...] | None:
            plan = self.planner([*others, *chosen], leaving, guesses).plan()
            return (len(plan.errors), *plan.strain) if all(plan.runs(spec.name) for spec in chosen) else None

        return [*others, *choose_quantizations(undecided, self.repositories, cost)]


def read_surveyed(
    name: str,
    settings: Settings,
    survey: Survey,
    repositories: Callable[[Settings], Repositories],
    open_bundle: Callable[[str], OpenBundle],
    runtime_digest: str,
    *,
    applying: bool,
) -> Surveyed:
    bundle = open_bundle(settings.bundle) if settings.bundle else None
    host = read_host(name, survey)
    if settings.assumed:
        host = as_assumed(host, settings.assume_gpus, settings.assume_driver, settings.assume_ram)
    source = Repositories(bundle) if bundle else repositories(settings)
    return Surveyed(settings, survey, host, bundle, source, runtime_digest, applying)


def check_settings(
    name: str, variables: Mapping[str, Any], *, applying: bool, **options: Any
) -> tuple[Settings, list[Problem], bool]:
    settings, problems, usable = parse_settings(variables, name, **options)
    for variable in settings.assumed if applying else ():
        problems.append(error(None, "input", f"`{variable}` is for the plan playbook only. Take it out."))
        usable = False
    return settings, problems, usable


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
    share: Share | None = None,
) -> tuple[Settings, Plan]:
    settings, problems, usable = check_settings(name, variables, applying=applying, has_gateway=bool(gateways))
    # One model's mistake leaves the others to be planned. With a variable wrong, all else would mislead.
    if not usable:
        return settings, Plan(None, problems)
    known = share.described if share else {}
    try:
        surveyed = read_surveyed(
            name,
            settings,
            survey(settings),
            lambda settings: Repositories(hub(settings), known),
            open_bundle,
            runtime_digest,
            applying=applying,
        )
    except Refusal as refusal:
        return settings, Plan(None, [*problems, error(None, refusal.check, refusal.message)])
    host = surveyed.host
    if missing := [*check_lists(variables, settings, host.state), *check_host_guards(variables, settings, host)]:
        return settings, Plan(None, [*problems, *missing])
    if settings.lab_models and not share:  # or the lab's models would pass for unwanted
        message = "The lab was planned without this host. Use the `linear` strategy, and run again."
        return settings, Plan(None, [*problems, error(None, "host", message)])
    share = share or Share(())
    leaving = [name for name in share.leaving if name in surveyed.host.deployed]
    specs = surveyed.with_quantizations([*settings.models, *_given(settings, share)], leaving)
    planner = surveyed.planner(specs, leaving, {})
    planner = replace(planner, peers=peers, gateways=gateways or {}, assignment=share.assignment)
    plan = replace(planner, held_back=held_back, renewed=renewed).plan()
    problems += [*plan.problems, *check_reach(plan.models, gateways or {}, settings, name), *_check_own(plan, share)]
    problems += check_containers(plan.changes, surveyed.host)
    plan = replace(plan, problems=[*problems, *share.errors])
    return planner.settings, replace(plan, changes=Changes()) if plan.errors or surveyed.host.assumed else plan


def _given(settings: Settings, share: Share) -> list[ModelSpec]:
    specs = [settings.lab_models.entries[name].spec for name in share.names] if settings.lab_models else []
    chosen = share.quantizations
    return [with_quantization(spec, *chosen[spec.name]) if spec.name in chosen else spec for spec in specs]


def _check_own(plan: Plan, share: Share) -> list[Problem]:
    refused = [one.model for one in plan.errors if one.lack and one.model not in share.names]
    anew = f"place the lab's models anew, with `-e llm_refresh={','.join(share.names)}`"
    return [warning(None, "memory", f"To make room for {listed(refused)}, {anew}.")] if refused and share.names else []
