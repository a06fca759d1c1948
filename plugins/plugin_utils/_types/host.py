"""One host's survey."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...module_utils._contract.distributions import DISTRIBUTIONS
from ...module_utils._contract.memory import CPU, ram_for_models
from ...module_utils._contract.paths import GATEWAY_UNIT, socket_name, unit_name
from ...module_utils._contract.recovery import load_state, on_disk
from ...module_utils._contract.services import AgentFacts, ServiceFacts
from ...module_utils._contract.state import SavedModel, State
from ...module_utils._contract.survey import ContainerFacts, FirewallFacts, LendingFacts, LoanFacts, Survey
from ...module_utils._contract.unit_files import process_digest
from . import catalogue
from .cards import Card, Link, read_cards, read_links
from .problems import Refusal


@dataclass(frozen=True)
class Machine:
    os: str
    architecture: str
    glibc: str | None
    systemd: int | None
    apt: bool
    python: str | None
    root: bool
    ram: int
    cpu_features: Sequence[str]
    fabric_manager: str | None  # its unit's state, on a host with an NVSwitch
    user_namespaces: bool
    cores: int = 1
    toolkit_folders: Sequence[str] = ()  # the programs and headers of its own CUDA toolkits
    lacks_verbs: bool = False  # it has InfiniBand devices, and not their library
    distribution: str = "debian"  # its key in the table
    identity: str | None = None
    enforces_selinux: bool = False

    @property
    def package_manager(self) -> str | None:
        return "apt" if self.apt else "dnf" if DISTRIBUTIONS[self.distribution].package_manager == "dnf" else None


@dataclass(frozen=True)
class Driver:
    state: str
    version: str | None
    library_version: str | None = None
    cuda: str | None = None
    error: str | None = None
    has_libcuda: bool = True
    open_modules: bool = False
    next_kernel: str | None = None
    on_disk: str | None = None  # the version of that kernel's module: empty for none, and None where it is not known


@dataclass(frozen=True)
class Unit:
    text: str
    enabled: bool
    state: str  # running, starting, stopped or failed
    reload_pending: bool
    ours: bool
    drop_ins: Sequence[str] = ()
    p2p_off: Sequence[str] | None = None  # the cards on which its launcher has turned peer-to-peer transfers off
    load_failed: bool = False
    is_lent: bool = False
    features: Sequence[str] | None = None  # as its last start found them

    @property
    def process(self) -> str:
        """The file is read, and not our record of it, since it may have been edited by hand."""
        return process_digest(self.text)

    @property
    def up(self) -> bool:
        return self.state in ("running", "starting")


@dataclass(frozen=True)
class Disk:
    device: int
    free: int


@dataclass(frozen=True)
class Host:
    name: str
    machine: Machine
    driver: Driver
    cards: tuple[Card, ...]
    links: Mapping[frozenset[str], Link]
    cpu: Card
    ports: frozenset[int]
    disks: Mapping[str, Disk]
    missing_packages: Sequence[str]
    accounts: Sequence[str]
    folders: frozenset[str]
    programs: frozenset[str]
    runtime: str | None
    units: Mapping[str, Unit]
    keys: Mapping[str, bool] | None
    finished: frozenset[str]
    made: Sequence[str]  # the folders of installs and builds, finished or not
    old_jobs: Mapping[str, bool]  # by folder, whether each still runs
    addresses: Mapping[str, str]  # interfaces by address, where a model spans hosts
    command: str | None  # the text of `gpulab`
    has_metrics_dir: bool
    state_text: str
    state: State
    state_fault: str | None  # why it had to be rebuilt from the units
    deployed: Mapping[str, SavedModel]  # by the units as they are, which may lag behind the state
    mounts: Sequence[str]
    prefix_owner: str | None  # a folder at or above `llm_prefix` that is not root's
    closed_stores: Mapping[str, str]  # by folder for weights, why the account cannot reach it
    containers: Sequence[ContainerFacts] = ()  # those that a plain reload of systemd would cut off their cards
    services: Mapping[str, ServiceFacts] = field(default_factory=dict)  # the gateway and the agent
    agent: AgentFacts | None = None
    loans: Mapping[str, LoanFacts] = field(default_factory=dict)  # by card, which counts as idle meanwhile
    in_use: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by card, the members who compute there
    unknown_groups: Sequence[str] = ()
    firewall: FirewallFacts | None = None
    assumed: bool = False

    @property
    def cpu_only(self) -> bool:
        """A driver that is out of order may hide cards, so it never counts."""
        return not self.cards and self.driver.state in ("absent", "ok")

    @property
    def is_gateway(self) -> bool:
        """Now, or after a boot."""
        unit = self.units.get(GATEWAY_UNIT)
        return bool(unit and unit.ours and (unit.enabled or unit.state != "stopped"))

    def links_among(self, cards: Sequence[Card]) -> list[Link]:
        return [self.links.get(frozenset((a.uuid, b.uuid)), Link()) for a, b in itertools.combinations(cards, 2)]

    def our_unit(self, model: str) -> Unit | None:
        unit = self.units.get(unit_name(model))
        return unit if unit and unit.ours else None

    def listener(self, model: str) -> Unit | None:
        """The unit that takes its clients: its socket if it is on demand, and else its own."""
        socket = self.units.get(socket_name(unit_name(model)))
        return socket if socket and socket.ours and self.our_unit(model) else self.our_unit(model)

    def serves(self, model: str) -> bool:
        return bool((unit := self.listener(model)) and unit.state == "running")


def _runs(units: Mapping[str, Unit], unit: str) -> bool:
    return any(units[name].state == "running" for name in (unit, socket_name(unit)) if name in units)


def _cpu(ram: int) -> Card:
    return Card(None, CPU, "CPU", None, None, total=ram, available=ram_for_models(ram))


def read_host(name: str, survey: Survey) -> Host:
    state, unreadable, rebuilt = load_state(survey["state"], survey["units"], name)
    if unreadable and unreadable.fault == "newer":
        raise Refusal("host", f"{unreadable}. Upgrade this controller.")
    units = {unit: Unit(**found) for unit, found in survey["units"].items()}
    # Of a rebuilt model, only a unit that runs is known to have answered.
    unsure = [model for model in rebuilt if not _runs(units, unit_name(model))]
    state = replace(state, pending={**dict.fromkeys(unsure), **state.pending})
    claims = {unit_name(model): saved.placement.claims for model, saved in state.models.items() if saved.placement}
    ram, lending = survey["machine"]["ram"], survey.get("lending", LendingFacts(loans={}, in_use={}))
    cards = read_cards(survey["gpu"]["cards"], {unit: claims.get(unit, {}) for unit in units if units[unit].ours})
    return Host(
        name=name,
        machine=Machine(**survey["machine"]),
        driver=Driver(**survey["gpu"]["driver"]),
        cards=tuple(
            replace(one, available=one.total, strangers=()) if one.uuid in lending["loans"] else one for one in cards
        ),
        links=read_links(survey["gpu"]["links"]),
        cpu=_cpu(ram),
        ports=frozenset(survey["ports"]),
        disks={place: Disk(**disk) for place, disk in survey["disks"].items()},
        missing_packages=survey["missing_packages"],
        accounts=survey["accounts"],
        folders=frozenset(survey["folders"]),
        programs=frozenset(survey["programs"]),
        runtime=survey["runtime"],
        units=units,
        keys=survey["keys"],
        finished=frozenset(survey["finished"]),
        made=survey["made"],
        old_jobs=survey["old_jobs"],
        addresses=survey["addresses"],
        command=survey["command"],
        has_metrics_dir=survey["has_metrics_dir"],
        state_text=survey["state"],
        state=state,
        state_fault=str(unreadable) if unreadable else None,
        deployed=on_disk(state, survey["units"], name),
        mounts=survey["mounts"],
        prefix_owner=survey["prefix_owner"],
        closed_stores=survey["closed_stores"],
        containers=survey.get("containers", ()),
        services=survey.get("services", {}),
        agent=survey.get("agent"),
        loans=lending["loans"],
        in_use=lending["in_use"],
        unknown_groups=survey.get("unknown_groups", ()),
        firewall=survey.get("firewall"),
    )


def as_assumed(host: Host, kinds: Sequence[catalogue.CardKind] | None, driver: str | None, ram: int | None) -> Host:
    """A fit host that serves nothing yet. What is not assumed is as it is."""
    cards, links = (host.cards, host.links) if kinds is None else catalogue.assumed_cards(kinds)
    version, ram = driver or (kinds is None and host.driver.version) or catalogue.DRIVER, ram or host.machine.ram
    idle = (replace(c, available=c.total, strangers=(), fault=catalogue.fault_under(version, c)) for c in cards)
    machine = replace(host.machine, glibc=None, systemd=host.machine.systemd or 252, fabric_manager=None, ram=ram)
    return replace(
        host,
        machine=machine,
        driver=Driver("ok", version),
        cards=tuple(idle),
        links=links,
        cpu=_cpu(ram),
        ports=frozenset(),
        units={},
        state=State(),
        state_fault=None,
        deployed={},
        containers=(),
        loans={},
        in_use={},
        unknown_groups=(),
        assumed=True,
    )
