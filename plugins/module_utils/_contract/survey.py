"""What the controller asks of a host, and what the host answers. Sizes are bytes."""

from __future__ import annotations

from typing import Any, Literal, TypedDict, final

from .services import AgentFacts, ServiceFacts, StoredHost
from .users import UserChanges

ANY_UNIT = "*"  # among the digests of the keys, for a unit that has none of its own


class SurveyRequest(TypedDict):
    prefix: str
    weights_dir: str
    user: str
    accounts: list[str]
    groups: list[str]
    what_if: bool
    addresses: bool
    metrics_dir: str | None
    power: bool
    folders: list[str]
    programs: list[str]
    paths: list[str]  # of models
    named: list[str]  # the other paths that `args` and `env` name
    templates: list[str]  # those of them that are chat templates
    stores: dict[str, str | None]  # by a repository's folder, the quantization that is wanted
    open_stores: list[str]  # such folders up to the quantization, where any will do


class MachineFacts(TypedDict):
    os: str
    architecture: str
    glibc: str | None
    systemd: int | None
    apt: bool
    python: str | None
    root: bool
    ram: int
    cpu_features: list[str]
    fabric_manager: str | None  # its unit's state, on a host with an NVSwitch
    user_namespaces: bool
    cores: int
    toolkit_folders: list[str]  # the programs and headers of its own CUDA toolkits
    lacks_verbs: bool  # it has InfiniBand devices, and not their library
    distribution: str  # its key in the table of distributions
    identity: str | None
    enforces_selinux: bool


class ModuleFacts(TypedDict, total=False):
    has_libcuda: bool
    open_modules: bool
    next_kernel: str
    on_disk: str | None  # the version of that kernel's module: empty for none, and None where it is not known


class DriverFacts(ModuleFacts):
    state: str
    version: str | None
    library_version: str | None
    cuda: str | None
    error: str | None


class ProcessFacts(TypedDict):
    pid: int
    memory: int | None
    name: str | None
    unit: str | None
    container: str | None


class MemoryFacts(TypedDict):
    total: int | None
    reserved: int | None
    free: int | None


class _CardDetails(TypedDict, total=False):
    pci_id: str  # of a card that the driver does not see
    watts: list[int] | None  # its least and greatest power limit


class CardFacts(_CardDetails):
    index: int | None
    uuid: str | None
    name: str | None
    pci_address: str | None
    minor: int | None
    compute_capability: str | None
    state: str
    memory: MemoryFacts
    processes: list[ProcessFacts]


class LinkFacts(TypedDict):
    cards: list[str]
    kind: str
    p2p: bool | None
    pcie_path: str | None


class GpuFacts(TypedDict):
    driver: DriverFacts
    cards: list[CardFacts]
    links: list[LinkFacts]


class DiskFacts(TypedDict):
    device: int
    free: int


class UnitFacts(TypedDict):
    text: str
    ours: bool
    enabled: bool
    state: Literal["running", "starting", "stopped", "failed"]
    reload_pending: bool
    drop_ins: list[str]
    features: list[str] | None  # as its last start found them
    p2p_off: list[str] | None  # the cards on which its launcher has turned peer-to-peer transfers off
    load_failed: bool  # the last time, for an on-demand model
    is_lent: bool  # its launcher has stepped aside, and counts as running


class _Whereabouts(TypedDict, total=False):
    folder: str
    binds: list[str]  # what a unit must have bound to see the files
    identity: str  # changes when the files do
    idle_projector: str | None  # beside a GGUF that is named by its file


class ProjectorFacts(TypedDict):
    width: int | None  # of the model that it is for
    images: bool
    audio: bool


@final
class ModelFacts(_Whereabouts):
    format: str
    entry: str | None
    projector: str | None
    files: dict[str, int]
    config: dict[str, Any]  # the model's own, which may hold anything
    parts: dict[str, list[int]]
    chat_template: bool  # whether it has one, if only in its tokenizer's code
    template: str
    added_tokens: list[str] | None
    projector_facts: ProjectorFacts | None
    tensor_types: list[int]  # a GGUF's
    pooling: bool
    sequence_limit: int | None
    modules: list[str]  # of sentence-transformers, by the names of their classes
    attention_layers: list[int]  # by the tensors' names, where those tell
    tensors: dict[str, int]  # the sizes of a GGUF's, whose names flags can match
    adapter_width: int | None  # None unless it is a LoRA adapter
    warnings: list[str]


@final
class ModelFault(TypedDict):
    error: str
    needs_root: bool


class ContainerFacts(TypedDict):
    name: str
    obstacle: str | None  # why we cannot keep its cards through a reload of systemd


class LoanFacts(TypedDict):
    user: str
    until: float | None  # None while a command runs
    overdue: bool


class LendingFacts(TypedDict):
    loans: dict[str, LoanFacts]  # by card
    in_use: dict[str, list[str]]  # by card, the members who compute on it, with a loan or without


class OpenPorts(TypedDict):
    first: int
    last: int
    source: str | None  # a network, and None for all


class FirewallFacts(TypedDict):
    """Of one that turns away what no rule admits."""

    name: Literal["ufw", "firewalld"]
    zone: str  # firewalld's, for the interface of the default route
    open: list[OpenPorts]


class _Beside(TypedDict, total=False):
    firewall: FirewallFacts | None
    lending: LendingFacts
    unknown_groups: list[str]
    containers: list[ContainerFacts]  # those that a plain reload would cut off their cards
    services: dict[str, ServiceFacts]  # the gateway and the agent
    agent: AgentFacts | None


class Survey(_Beside):
    machine: MachineFacts
    gpu: GpuFacts
    addresses: dict[str, str]  # interfaces by address
    command: str | None  # the text of `gpulab`
    old_jobs: dict[str, bool]  # by folder, whether each still runs
    ports: list[int]
    disks: dict[str, DiskFacts]
    missing_packages: list[str]
    accounts: list[str]
    has_metrics_dir: bool
    folders: list[str]
    mounts: list[str]
    prefix_owner: str | None  # a folder at or above `llm_prefix` that is not root's
    closed_stores: dict[str, str]  # by folder for weights, why the account cannot reach it
    programs: list[str]
    runtime: str | None
    state: str
    units: dict[str, UnitFacts]
    keys: dict[str, bool] | None  # by unit, whether its key is as wanted; None where only root could tell
    finished: list[str]
    made: list[str]  # the folders of installs and builds, finished or not
    paths: dict[str, ModelFacts | ModelFault]
    named: dict[str, int]
    templates: dict[str, str]
    projectors: dict[str, ProjectorFacts]  # among the named files
    stored: dict[str, dict[str, ModelFacts]]  # by repository and commit
    partial: dict[str, dict[str, int]]


class GuardFacts(TypedDict):
    """What a gateway would lose with the defaults."""

    filter: bool
    tls: bool
    alerts: bool
    listen: str  # with the port
    days: int  # for which it keeps its records


class GatewayFacts(TypedDict):
    addresses: list[str]  # that it may come from
    machine: str | None
    service: ServiceFacts
    units: dict[str, str]  # their texts
    is_enabled: bool
    is_nginx: bool  # as up to release 0.2.0
    has_python: bool
    runtime: str | None  # the version of our code on the host
    has_account: bool
    guards: GuardFacts
    # Only root can tell the rest.
    firewall: FirewallFacts | None
    models: dict[str, list[str]]  # that it forwards to, by host
    users: UserChanges | None
    has_other_alerts: bool  # than the inventory's `llm_alert_webhook`
    certificate: str  # empty without a key pair
    hosts: list[StoredHost]
