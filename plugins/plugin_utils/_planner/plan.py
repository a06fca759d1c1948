"""The plan of one host."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ...module_utils._contract.state import Assignment, SavedModel, State
from ...module_utils._contract.work import Work
from ...module_utils._system.escaping import Unescapable
from .._changes.difference import Changes, Service, find_changes, is_outdated
from .._changes.offline import AskBundle, bundled_variants, from_bundle
from .._changes.pruning import add_pruning, last_good
from .._changes.rollback import still_pending
from .._changes.steps import interrupted_names, steps_of
from .._changes.verification import Trial, verifications
from .._changes.work import JobPlace, job_spec, work_of
from .._config.service_settings import check_service_settings
from .._config.settings import Settings
from .._engines import ENGINES
from .._install.jobs import Job, still_to_do, with_all_needs
from .._install.toolchain import Toolchain, relay_downloads
from .._model.model import Model
from .._placement.driver_checks import check_cards
from .._placement.placer import HostPlacement
from .._placement.ports import assign_engine_ports, assign_ports, check_exposure
from .._placement.request import AIM
from .._placement.strangers import place_beside_strangers
from .._render.helper_units import metrics_units, power_units
from .._types.downloads import Download
from .._types.host import Host
from .._types.places import Places
from .._types.problems import Problem, Refusal, error, warning
from .._types.spec import ModelSpec
from .agent import AGENT, check_agent, plan_agent
from .firewall import check_gateways_way
from .gateway_checks import Gateways, check_gateway
from .host_checks import check_filter, check_installing, check_machine, check_ram, check_state, check_store
from .lending import LendingPlan, hindrances, is_sole_replica, loan_warning, plan_lending
from .models import ModelPlanner, PlannedModel
from .power import plan_power
from .quantizations import bits_of
from .spanning import NodeSummary, Peers, check_nodes, node_of, summaries_of, waiting_nodes
from .waiting import waiting_warning, while_waiting


@dataclass(frozen=True)
class Plan:
    host: Host | None  # None if the inventory could not be read
    problems: list[Problem]
    models: list[PlannedModel] = field(default_factory=list)
    changes: Changes = field(default_factory=Changes)
    reserved: frozenset[str] = frozenset()
    downloads: list[Download] = field(default_factory=list)  # all that a bare host would need
    job_places: Mapping[str, JobPlace] = field(default_factory=dict)  # by a job's folder
    held_back: frozenset[str] = frozenset()
    renewed: frozenset[str] = frozenset()  # models whose engines are installed anew
    leaving: frozenset[str] = frozenset()
    blocked: frozenset[str] = frozenset()  # models that could not start now, as a stranger holds their memory
    waiting: frozenset[str] = frozenset()  # those that are left as they are for a stranger, or for a loan
    lent: frozenset[str] = frozenset()  # those for a loan
    exposed: int = 0  # the lab's models that have one replica, and that on a lendable card

    def runs(self, name: str) -> bool:
        return any(model.spec.name == name for model in self.models) and all(one.model != name for one in self.errors)

    @property
    def strain(self) -> tuple[int, int, int, int]:
        """How many models may not fit, how many spill, the tokens short of the aim, and how many shrink or move."""
        placements = [model.placement for model in self.models]
        short = sum(max(min(AIM, one.layout.longest) - one.fit.context, 0) for one in placements)
        before = {name: saved.claims for name, saved in self.host.state.models.items()} if self.host else {}
        had = [(before.get(one.spec.name, {}), one.saved.claims) for one in self.models]
        disturbed = sum(any(claim > now.get(uuid, 0) for uuid, claim in old.items()) for old, now in had)
        # From RAM, the speed falls with the size, so `:auto` stops at four bits there.
        spilling = [one.saved.quantization for one in self.models if one.placement.fit.spills]
        spills = len(spilling) + sum(bits_of(chosen) > 4 for chosen in spilling if chosen)
        return sum(one.fit.is_tight for one in placements), spills, short, disturbed

    @property
    def awaited(self) -> list[str]:
        return [model.spec.name for model in self.models if model.spec.serves and model.spec.name not in self.waiting]

    @property
    def interrupted(self) -> list[str]:
        """The names whose replicas on this host all restart at once."""
        planned = {model.spec.name: model.saved for model in self.models}
        return interrupted_names(self.changes, planned, self.host) if self.host else []

    def nodes(self, settings: Settings) -> dict[str, NodeSummary]:
        """For the other hosts of the models that span several."""
        return summaries_of(self.models) | (waiting_nodes(self.lent, settings, self.host) if self.host else {})

    def work(self, places: Places) -> Work:
        jobs = [(self.job_places[job.folder], job) for job in self.changes.jobs]
        planned = {model.spec.name: model.saved for model in self.models}
        steps = steps_of(self.changes, self.awaited, planned, self.host)
        return work_of(self.changes, steps, [(at, job_spec(job, at.models, places)) for at, job in jobs])

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]


@dataclass(frozen=True)
class Planner:
    settings: Settings
    host: Host
    models: Mapping[str, Model | Refusal]
    bundle: AskBundle | None
    peers: Peers | None  # None before the hosts have compared their plans
    runtime_digest: str
    applying: bool
    held_back: frozenset[str] = frozenset()  # models whose jobs have failed in this run
    renewed: frozenset[str] = frozenset()  # as this run's first plan had it, before its jobs were done
    leaving: frozenset[str] = frozenset()  # models of the lab that serve here until they answer on another host
    assignment: Assignment | None = None
    gateways: Gateways = field(default_factory=dict)
    waiting: frozenset[str] = frozenset()  # models that would have to start while a stranger holds their memory
    postponed: frozenset[str] = frozenset()  # those of them that are edited
    lent: Mapping[str, str] = field(default_factory=dict)  # by model that a loan keeps from starting, why
    avoided: Mapping[str, frozenset[str]] = field(default_factory=dict)  # cards, by new model

    @property
    def _left_alone(self) -> frozenset[str]:
        return self.held_back | self.leaving | (self.lent.keys() - self.waiting)

    @cached_property
    def _lending(self) -> LendingPlan:
        return plan_lending(self.settings, self.host)

    def plan(self) -> Plan:
        plan = self._plan_around_loans()
        if not self.held_back:
            return plan
        # A model that needs their cards or ports, or a job of its own after all, waits with them.
        blocked = {problem.model for problem in plan.errors if problem.model}
        blocked |= {name for place in plan.job_places.values() for name in place.models}
        return replace(self, held_back=self.held_back | blocked).plan() if blocked - self.held_back else plan

    def _plan_around_loans(self) -> Plan:
        """Where they fit as well elsewhere, new models keep off lent cards, and a sole replica off lendable ones."""
        plain, lent = self._stable_plan(), frozenset(self.host.loans)
        new = [spec for spec in self.settings.present_models if not self._saved(spec.name).placement]
        avoided = {one.name: lent | self._lending.cards if is_sole_replica(one, self.settings) else lent for one in new}
        avoided = {name: cards for name, cards in avoided.items() if cards}
        while avoided:
            plan = replace(self, avoided=avoided)._stable_plan()
            if len(plan.errors) <= len(plain.errors) and plan.strain[:2] <= plain.strain[:2]:
                return plan
            refused = {problem.model for problem in plan.errors} & avoided.keys() or {max(avoided)}
            avoided = {name: cards for name, cards in avoided.items() if name not in refused}
        return plain

    def _stable_plan(self) -> Plan:
        """A running model holds its memory whatever has come since. One that restarts has to find it free again."""
        running = {spec.name for spec in self.settings.models if self.host.serves(spec.name)}
        while True:
            plan = self._plan(running)
            if lent := self._kept_from_starting(plan):
                return self._plan_without(lent, plan)
            if stuck := [m for m in plan.models if m.spec.name in plan.blocked and m.spec.unit in plan.changes.start]:
                waiting = self.waiting | {model.spec.name for model in stuck}
                postponed = self.postponed | {model.spec.name for model in stuck if self._is_edited(model)}
                return replace(self, waiting=waiting, postponed=postponed)._stable_plan()
            touched = {*plan.changes.stop, *plan.changes.start}
            restarting = {model.spec.name for model in plan.models if model.spec.unit in touched} & running
            if not restarting:
                return plan
            running -= restarting

    def _plan_without(self, lent: Mapping[str, str], unhindered: Plan) -> Plan:
        deployed = [m for m in unhindered.models if m.spec.name in lent and self._is_up(m.spec.name)]
        waiting = self.waiting | {model.spec.name for model in deployed}
        postponed = self.postponed | {model.spec.name for model in deployed if self._is_edited(model)}
        plan = replace(self, waiting=waiting, postponed=postponed, lent={**self.lent, **lent})._stable_plan()
        if refused := {one.model for one in plan.errors if one.model and unhindered.runs(one.model)} - {*lent}:
            why = "it needs the room of a model that waits for a loan"
            return self._plan_without({**lent, **dict.fromkeys(refused, why)}, unhindered)
        return plan

    def _kept_from_starting(self, plan: Plan) -> dict[str, str]:
        starting = [model for model in plan.models if model.spec.unit in plan.changes.start]
        found = {
            one.spec.name: next(hindrances(one.spec.name, one.saved, self.host, self.peers), None) for one in starting
        }
        return {name: why for name, why in found.items() if why and name not in self.lent}

    def _is_up(self, name: str) -> bool:
        return name in self.host.deployed and self.host.deployed[name].started

    def _is_edited(self, model: PlannedModel) -> bool:
        deployed = self.host.deployed[model.spec.name]
        now, before = ((one.unit, one.proxy_units, one.started) for one in (model.saved, deployed))
        return now != before

    def _saved(self, name: str) -> SavedModel:
        saved = self.host.state.models.get(name, SavedModel())
        if name in self._left_alone:
            return self.host.deployed.get(name, saved)  # after a killed run, the state is ahead of its unit
        return SavedModel(port=saved.port) if name in self.settings.refresh else saved  # clients know the port

    def _plan(self, undisturbed: set[str]) -> Plan:
        settings, host, places = self.settings, self.host, self.settings.places
        toolchain = Toolchain(places, host, has_bundle=bool(settings.bundle))
        if self.bundle and not host.assumed:
            settings = replace(settings, engines=bundled_variants(settings.engines, self.bundle, toolchain))
        specs = settings.present_models
        placing = place_beside_strangers(
            settings,
            host,
            self.models,
            {spec.name: self._saved(spec.name) for spec in specs},
            undisturbed=undisturbed,
            held_back=self._left_alone,
            postponed=self.postponed,
            avoided=self.avoided,
        )
        power = plan_power(settings, host)
        problems = [*check_machine(specs, settings, host, applying=self.applying), *placing.problems]
        problems += [*check_cards(host, device_filter=settings.device_filter), *power.problems, *check_state(host)]
        problems += self._lending.problems
        planned = self._plan_models(placing, toolchain, problems)

        checks = [] if self.held_back else self._verifications(planned, toolchain)  # this run has made them
        agent = plan_agent(self.gateways, self.runtime_digest, settings, host)
        if agent and AGENT in self.held_back:
            agent = {**agent, "code": None}
        for_agent = [toolchain.relay()] if agent and agent["code"] else []
        wanted = [*for_agent, *(job for model in planned for job in model.jobs), *checks]
        setups = [model.placement.layout.setup for model in planned]
        weights = [model for setup in setups for model in (setup.model, *setup.companions.by_source.values())]
        finished = host.finished | {model.folder for model in weights if model.to_fetch is None}
        jobs = self._jobs(wanted, finished, planned, problems)

        waiting = {name: while_waiting(spec, settings, host) for name, spec in placing.postponed.items()}
        waiting |= {model.spec.name: model.saved for model in planned if model.spec.name in self.waiting}
        problems += [
            waiting_warning(n, one, host, is_edited=n in placing.postponed)
            for n, one in waiting.items()
            if n not in self.lent
        ]
        problems += [loan_warning(name, why, is_edited=name in placing.postponed) for name, why in self.lent.items()]
        left = [spec for spec in placing.down if host.our_unit(spec.name) and spec.name not in waiting]
        services = [self._service(model, finished) for model in planned if model.spec.name not in waiting]
        services += [self._left_service(spec) for spec in left]
        services += [Service(name, None, "waiting" if one.started else "stopped") for name, one in waiting.items()]
        records = {spec.name: self._left_record(spec) for spec in left}
        records |= {model.spec.name: model.saved for model in planned} | waiting
        restarted = [one.name for one in services if one.state == "on_demand" and is_outdated(one, settings, host)]
        pending = still_pending(records, host.state, restarted)
        state = State(records, placing.reserved_by_index, last_good(records, host), power.uuid_by_index, pending)
        own_keys = sorted(settings.api_keys.keys() & settings.staying)  # any other name may be a mistyped key
        state = replace(state, lab=self.assignment, host=host.name, gateways=sorted(self.gateways), own_keys=own_keys)

        started = [model for model in planned if model.spec.serves and model.spec.name not in waiting]
        helpers = power_units(places, power.watts, host) | metrics_units(
            places, settings.metrics_dir if specs else None
        )
        helpers |= self._lending.units
        helpers |= {
            unit: text for saved in records.values() if saved.started for unit, text in saved.proxy_units.items()
        }
        problems += check_agent([one.port for one in records.values()], settings, host) if agent else []
        problems += check_gateways_way(host.firewall, settings.status_port, self.gateways if agent else {}, host.name)
        problems += check_gateway(self.gateways, started, settings, host)
        changes = find_changes(services, helpers, agent, jobs, state, self.runtime_digest, settings, host)
        every_job = with_all_needs(wanted)
        kept = [
            *every_job,
            toolchain.tools,
            *([toolchain.relay()] if host.name in self.gateways else []),
            *(job for engine in ENGINES.values() for job in engine.kept_tools(toolchain)),
        ]
        add_pruning(changes, kept, state, [model.spec.name for model in started], settings, host)
        return Plan(
            host,
            list(dict.fromkeys(problems)),
            planned,
            changes if changes.summary else Changes(),
            frozenset(card.uuid for card in placing.reserved),
            [
                *(download for job in every_job for download in job.downloads),
                *(download for setup in setups for download in setup.options.variant.lacks),  # for the next bundle
                *(relay_downloads() if host.name in self.gateways else ()),
            ],
            _job_places(planned, checks, for_agent, finished, toolchain.tools),
            self.held_back,
            frozenset(service.name for service in services if service.renewed),
            self.leaving,
            frozenset(placing.blocked),
            frozenset({*waiting, *self.lent}),
            frozenset(self.lent),
            sum(
                is_sole_replica(one.spec, settings) for one in planned if self._lending.cards & one.saved.claims.keys()
            ),
        )

    def _verifications(self, planned: Sequence[PlannedModel], toolchain: Toolchain) -> list[Job]:
        read = {name: model for name, model in self.models.items() if isinstance(model, Model)}
        trials = [
            Trial(one.spec, one.install, one.placement, one.argv, one.env, one.service, model)
            for one in planned
            for model in [read.get(one.spec.name)]
            if "engine" not in one.spec.ignore
        ]
        return list(verifications(trials, toolchain, self.host.finished))

    def _plan_models(self, placing: HostPlacement, toolchain: Toolchain, problems: list[Problem]) -> list[PlannedModel]:
        asked = {name: placed.placement.options.spec for name, placed in placing.placed.items()}
        kept_ports = {port: spec.name for spec in placing.down if (port := self._saved(spec.name).port)}
        ports, port_problems = assign_ports(asked, {name: self._saved(name) for name in asked}, kept_ports, self.host)
        problems += port_problems
        known = {spec.name: self._saved(spec.name) for spec in self.settings.present_models}
        engine_ports = assign_engine_ports(asked, known, [*ports.values(), *kept_ports], self.host)
        planned, planner = [], ModelPlanner(self.settings, self.host, toolchain)
        for spec in [spec for spec in self.settings.models if spec.name in placing.placed]:
            saved = self._saved(spec.name)
            node = node_of(spec, saved, self.peers or {}, self.settings, self.host)
            try:
                model = planner.plan(
                    spec, placing.placed[spec.name], ports[spec.name], engine_ports.get(spec.name), node, saved
                )
            except Unescapable as refusal:
                problems.append(error(spec.name, "input", str(refusal)))
                continue
            planned.append(model)
            problems += [*check_store(model, self.host), *check_filter(model), *check_service_settings(spec)]
            problems += check_exposure(spec, model.launch.address, model.launch.has_key) if model.url("") else []
        problems += [*check_nodes(planned, self.peers, self.host), *check_ram(planned, self.host)]
        return sorted(planned, key=lambda model: model.spec.name)

    def _jobs(
        self, wanted: Sequence[Job], finished: frozenset[str], planned: Sequence[PlannedModel], problems: list[Problem]
    ) -> list[Job]:
        jobs = still_to_do(wanted, finished)
        if not jobs or self.host.assumed:
            return jobs
        if self.bundle:
            jobs, complaints = from_bundle(jobs, self.bundle, self.settings.places)
            problems += [error(None, "host", complaint) for complaint in complaints]
        waiting = [model.spec for model in planned if still_to_do(model.jobs, finished)] or [m.spec for m in planned]
        blamed = next((spec for spec in waiting if "host" not in spec.ignore), None)
        for message in check_installing(jobs, self.settings, self.host):
            name = (blamed or waiting[0]).name if waiting else None
            problems.append((error if blamed or not waiting else warning)(name, "host", message))
        return jobs

    def _left_record(self, spec: ModelSpec) -> SavedModel:
        if spec.name in self._left_alone:
            return self._saved(spec.name).wanted(spec.state) if spec.state == "stopped" else self._saved(spec.name)
        return self.host.state.models.get(spec.name, SavedModel()).wanted(spec.state)

    def _left_service(self, spec: ModelSpec) -> Service:
        """A model that is held back goes on serving, and takes a new key if its unit has one."""
        deployed = self.host.deployed.get(spec.name, SavedModel())
        if spec.state == "stopped":
            return Service(spec.name, None, "stopped")
        is_keyed = deployed.info and deployed.info.keyed
        serves = spec.name in self._left_alone and self.host.serves(spec.name) and is_keyed
        return Service(spec.name, None, "down" if not serves else "on_demand" if deployed.on_demand else "started")

    def _service(self, model: PlannedModel, finished: frozenset[str]) -> Service:
        engine = model.install.job
        renewed = bool(engine and any(job.folder not in finished for job in [engine, *engine.runs_from]))
        return Service(
            model.spec.name,
            model.unit,
            model.spec.state,
            process=model.saved.info.process if model.saved.info else "",
            uses_cards=not model.placement.layout.on_cpu,
            renewed=renewed or model.spec.name in self.renewed,
            forgets=model.fell_back and model.spec.name in self.settings.refresh,
        )


def _job_places(
    planned: Sequence[PlannedModel],
    checks: Sequence[Job],
    for_agent: Sequence[Job],
    finished: frozenset[str],
    tools: Job,
) -> dict[str, JobPlace]:
    places = {job.folder: JobPlace("host", "toolchain", [AGENT]) for job in still_to_do(for_agent, finished)}
    for model in planned:
        own = [check for check in checks if model.spec.name in check.verifies]
        for_weights = {job.folder for job in with_all_needs(job for job in model.jobs if job.for_weights)}
        for job in still_to_do([*model.jobs, *own], finished):
            role = (
                "host" if job.folder == tools.folder else "weights" if job.folder in for_weights else model.saved.engine
            )
            places.setdefault(job.folder, JobPlace(role, _stage(job, model), [])).models.append(model.spec.name)
    return places


def _stage(job: Job, model: PlannedModel) -> str:
    if job.for_weights or job.verifies:
        return "weights" if job.for_weights else "verify"
    if any(step.build_folder for step in (job, *job.needs)):
        return "build"
    return "source" if job is model.install.job else "toolchain"
