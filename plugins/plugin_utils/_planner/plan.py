"""The plan of one host."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...module_utils._escaping import Unescapable
from .._changes.difference import Changes, Service, find_changes
from .._changes.downloads import Download
from .._changes.jobs import Job, runtime_folder, still_to_do, with_all_needs
from .._changes.pruning import add_pruning, last_good
from .._changes.settling import Pending, unproven
from .._changes.toolchain import Toolchain
from .._changes.verification import Trial, inspector, verifications
from .._commands.helpers import metrics_units, power_units
from .._commands.ports import assign_ports, check_exposure
from .._hosts.held import Held, State
from .._hosts.host import Host
from .._models.model import Model
from .._problems import Problem, Refusal, error, warning
from .._sharing.offline import AskBundle, from_bundle
from .._wishes.settings import Settings
from .._wishes.wish import Wish
from .driver_checks import check_cards
from .host_checks import check_installing, check_machine, check_state, check_store
from .models import PlannedModel, plan_model
from .power import plan_power
from .seating import Seater, Seating
from .spanning import Peers, check_nodes, node_of


@dataclass(frozen=True)
class Plan:
    host: Host | None  # None if the inventory could not be read
    problems: list[Problem]
    models: list[PlannedModel] = field(default_factory=list)
    changes: Changes = field(default_factory=Changes)
    reserved: frozenset[str] = frozenset()
    downloads: list[Download] = field(default_factory=list)  # all that a bare host would need
    waiting: Mapping[str, list[str]] = field(default_factory=dict)  # by a job's folder, the models that need it
    held_back: frozenset[str] = frozenset()

    @property
    def pending(self) -> Pending:
        started = [model.wish.name for model in self.models if model.wish.state == "started"]
        return Pending(self.changes.state.text if self.changes.state else "", started)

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

    def plan(self) -> Plan:
        plan = self._settled_plan()
        if not self.held_back:
            return plan
        # A model that needs their cards or ports, or a job of its own after all, waits with them.
        blocked = {problem.model for problem in plan.errors if problem.model}
        blocked |= {name for names in plan.waiting.values() for name in names}
        return replace(self, held_back=self.held_back | blocked).plan() if blocked - self.held_back else plan

    def _settled_plan(self) -> Plan:
        """A running model holds its memory whatever has come since. One that restarts has to find it free again."""
        units = {wish.name: self.host.our_unit(wish.name) for wish in self.settings.models}
        running = {name for name, unit in units.items() if unit and unit.state == "running"}
        while True:
            plan = self._plan(running)
            restarting = {model.wish.name for model in plan.models if model.wish.unit in plan.changes.stop} & running
            if not restarting:
                return plan
            running -= restarting

    def _held(self, name: str) -> Held:
        held = self.host.state.models.get(name, Held())
        refreshes = name in self.settings.refresh and name not in self.held_back
        return Held(port=held.port) if refreshes else held  # clients know the port

    def _plan(self, undisturbed: set[str]) -> Plan:
        settings, host, toolchain = self.settings, self.host, Toolchain(self.settings, self.host)
        wishes = settings.present_models
        seater = Seater(settings, host, self.models, {wish.name: self._held(wish.name) for wish in wishes})
        seating, power = seater.seat_all(undisturbed, self.held_back), plan_power(settings, host)
        problems = [*check_machine(wishes, settings, host, applying=self.applying), *seating.problems]
        problems += [*check_cards(host, device_filter=settings.device_filter), *power.problems, *check_state(host)]
        planned = self._plan_models(seating, toolchain, problems)

        trials = [Trial(m.wish, m.install, m.seat, m.argv) for m in planned if "engine" not in m.wish.ignore]
        checks = [] if self.held_back else list(verifications(trials, toolchain))  # this run has made them
        wanted = [*(job for model in planned for job in model.jobs), *checks]
        finished = host.finished | {m.seat.layout.model.folder for m in planned if m.seat.layout.model.to_fetch is None}
        jobs = self._jobs(wanted, finished, planned, problems)

        left = [wish for wish in seating.down if host.our_unit(wish.name)]
        services = [self._service(model, finished) for model in planned]
        services += [self._left_service(wish) for wish in left]
        records = {wish.name: host.state.models.get(wish.name, Held()).wanted(wish.state) for wish in left}
        records |= {model.wish.name: model.held for model in planned}
        pending = unproven(records, host.state)
        state = State(records, seating.reserved_pins, last_good(records, host), power.pins, pending)

        runtime, started = runtime_folder(settings), [model for model in planned if model.wish.state == "started"]
        helpers = power_units(runtime, power.watts, host) | metrics_units(
            runtime, settings.metrics_dir if wishes else None
        )
        helpers |= {unit: text for held in records.values() for unit, text in held.front.items()}
        changes = find_changes(services, helpers, jobs, state, self.runtime_digest, settings, host)
        every_job = with_all_needs(wanted)
        kept = [*every_job, toolchain.tools, inspector(toolchain)]
        add_pruning(changes, kept, state, [model.wish.name for model in started], settings, host)
        return Plan(
            host,
            list(dict.fromkeys(problems)),
            planned,
            changes if changes.summary else Changes(),
            frozenset(card.uuid for card in seating.reserved),
            [download for job in every_job for download in job.downloads],
            _waiting(planned, checks, finished),
            self.held_back,
        )

    def _plan_models(self, seating: Seating, toolchain: Toolchain, problems: list[Problem]) -> list[PlannedModel]:
        asked = {name: seated.seat.layout.request.wish for name, seated in seating.seated.items()}
        kept_ports = {port: wish.name for wish in seating.down if (port := self._held(wish.name).port)}
        ports, port_problems = assign_ports(asked, {name: self._held(name) for name in asked}, kept_ports, self.host)
        problems += port_problems
        planned = []
        for wish in [wish for wish in self.settings.models if wish.name in seating.seated]:
            held = self._held(wish.name)
            node = node_of(wish, held, self.peers or {}, self.settings, self.host)
            try:
                model = plan_model(wish, seating.seated[wish.name], ports[wish.name], node, held, toolchain, self.host)
            except Unescapable as refusal:
                problems.append(error(wish.name, "input", str(refusal)))
                continue
            planned.append(model)
            problems += check_store(model, self.host)
            problems += check_exposure(wish, model.launch.address, model.launch.has_key) if model.url("") else []
        problems += check_nodes(planned, self.peers, self.host)
        return sorted(planned, key=lambda model: model.wish.name)

    def _jobs(
        self, wanted: Sequence[Job], finished: frozenset[str], planned: Sequence[PlannedModel], problems: list[Problem]
    ) -> list[Job]:
        jobs = still_to_do(wanted, finished)
        if not jobs or self.host.assumed:
            return jobs
        if self.bundle:
            jobs, complaints = from_bundle(jobs, self.bundle, self.settings)
            problems += [error(None, "host", complaint) for complaint in complaints]
        waiting = [model.wish for model in planned if still_to_do(model.jobs, finished)] or [m.wish for m in planned]
        blamed = next((wish for wish in waiting if "host" not in wish.ignore), None)
        for message in check_installing(jobs, self.settings, self.host):
            problems.append((error if blamed else warning)((blamed or waiting[0]).name, "host", message))
        return jobs

    def _left_service(self, wish: Wish) -> Service:
        """A model that is held back goes on serving, and takes a new key if its unit has one."""
        unit, deployed = self.host.our_unit(wish.name), self.host.deployed.get(wish.name, Held())
        serves = wish.name in self.held_back and unit and unit.state == "running" and deployed.about.get("keyed")
        return Service(wish.name, None, wish.state if serves or wish.state == "stopped" else "down")

    def _service(self, model: PlannedModel, finished: frozenset[str]) -> Service:
        engine = model.install.job
        return Service(
            model.wish.name,
            model.unit,
            model.wish.state,
            uses_cards=not model.seat.layout.on_cpu,
            renewed=bool(engine and any(job.folder not in finished for job in [engine, *engine.runs_from])),
            forgets=model.fell_back and model.wish.name in self.settings.refresh,
        )


def _waiting(planned: Sequence[PlannedModel], checks: Sequence[Job], finished: frozenset[str]) -> dict[str, list[str]]:
    waiting: dict[str, list[str]] = {}
    for model in planned:
        own = [check for check in checks if model.wish.name in check.verifies]
        for job in still_to_do([*model.jobs, *own], finished):
            waiting.setdefault(job.folder, []).append(model.wish.name)
    return waiting
