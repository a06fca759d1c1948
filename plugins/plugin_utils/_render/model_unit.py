"""A model's unit, as the values that `model.service.j2` prints."""

from __future__ import annotations

import itertools
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ...module_utils._contract.digest import digest
from ...module_utils._contract.memory import CPU
from ...module_utils._contract.paths import (
    CARD_LINKS,
    CARDS_UNIT,
    FABRIC_MANAGER,
    HOMES,
    KEYS,
    PYTHON,
    is_hidden,
    socket_name,
    unit_name,
)
from ...module_utils._engines import ENGINES_ON_HOST
from ...module_utils._system.escaping import nginx_word
from .._config.service_settings import confining_settings
from .._config.settings import Settings
from .._engines import ENGINES
from .._engines.base.launch import Launch, OnDemand
from .._engines.base.layout import Placement
from .._engines.base.options import EngineOptions
from .._types.host import Host
from .address_filter import allowed_for_engine, has_open_side_ports
from .command import may_fall_back
from .templates import render_template

_CREDENTIALS_SINCE = _PIDFD_GETFD_SINCE = 247
_LARGE_SHARE_OF_RAM = 1 / 16
_COMPILE_SECONDS = 1800
_ANY_TEXT = "Hello"


@dataclass(frozen=True)
class ModelUnit:
    name: str  # without .service
    description: str
    wants: list[str]
    after: list[str]
    mounts: list[str]
    weights_fingerprint: str
    user: str
    launcher: list[str]
    engine_lines: list[list[str]]  # the program, and then each flag with its values
    environment: list[str]
    key_file: str | None
    has_credentials: bool  # as systemd has from 247 on, with ProtectProc=
    has_user_namespace: bool
    start_seconds: int
    stop_seconds: int
    socket: str | None  # the unit that starts it, if it is on demand
    takes_descriptors: bool  # of its engine, in order to drain it or to hide its side ports
    allowed: list[str] | None  # addresses besides localhost; None for all
    bound: list[str]
    bound_if_there: list[str]
    hidden: Sequence[str]
    writable: str | None
    devices: list[str] | None  # None for all
    has_infiniband: bool
    own_settings: Sequence[tuple[str, str]]


def model_unit(
    placement: Placement,
    launch: Launch,
    argv: list[str],
    env: Mapping[str, str],
    after: list[str],
    settings: Settings,
    host: Host,
) -> ModelUnit:
    spec, model = placement.options.spec, placement.layout.model
    first = [] if placement.layout.on_cpu else [CARDS_UNIT]
    first += [FABRIC_MANAGER] if first and host.machine.fabric_manager else []
    first += ["network-online.target"] if launch.node or launch.loopback not in ("127.0.0.1", "::1") else []
    bound, bound_if_there, writable = _binds(placement, launch, settings)
    allowed = allowed_for_engine(spec, launch, settings)
    can_take_descriptors = (host.machine.systemd or 0) >= _PIDFD_GETFD_SINCE
    hides = can_take_descriptors and has_open_side_ports(placement.options, allowed)
    return ModelUnit(
        name=spec.unit.removesuffix(".service"),
        description=f"{spec.name} in {ENGINES[placement.options.variant.engine].title}",
        wants=first,
        # Only the one before it: several that keep failing in turns would hold it up for good.
        after=[*first, *map(unit_name, sorted(after)[-1:])],
        mounts=mount_units(host, launch.weights, launch.runtime, launch.program, *model.binds),
        weights_fingerprint=_fingerprint(placement),
        user=settings.user,
        launcher=_launcher(placement, launch.of_the_engine(), host, hides_side_ports=hides),
        engine_lines=_lines(argv),
        environment=[f"{name}={value}" for name, value in env.items()],
        key_file=f"{KEYS}/{spec.unit}" if launch.has_key else None,
        has_credentials=(host.machine.systemd or 0) >= _CREDENTIALS_SINCE,
        has_user_namespace=host.machine.user_namespaces,
        start_seconds=launch.timeout + 60,
        stop_seconds=spec.drain_timeout + 30,
        socket=socket_name(spec.unit) if launch.on_demand else None,
        takes_descriptors=hides or (can_take_descriptors and not launch.on_demand),
        allowed=allowed,
        bound=bound,
        bound_if_there=bound_if_there,
        hidden=launch.install.hidden,
        writable=writable,
        devices=_devices(placement, host) if settings.device_filter else None,
        has_infiniband=bool(launch.node),
        own_settings=spec.systemd,
    )


def model_unit_text(unit: ModelUnit) -> str:
    return render_template("model.service.j2", unit=unit)


def compile_check_text(unit: ModelUnit, name: str, argv: list[str]) -> str:
    """The model's unit for another command, with a home of its own, and with no card and no network."""
    homes = re.compile(rf"{re.escape(f'{HOMES}/{unit.name}')}(?=/|$)")
    environment = [
        homes.sub(f"{HOMES}/{name}", assignment)
        for assignment in unit.environment
        if not assignment.startswith("HOME=")
    ]
    check = replace(
        unit,
        name=name,
        description=f"Test kernels for {unit.description}",
        launcher=argv,
        environment=[*environment, f"HOME={HOMES}/{name}", "CUDA_VISIBLE_DEVICES="],
        start_seconds=_COMPILE_SECONDS,
        allowed=[],
        writable=None,
        devices=[],
        has_infiniband=False,
        own_settings=confining_settings(unit.own_settings),
    )
    return render_template("compile_check.service.j2", unit=check)


def mount_units(host: Host, *paths: str) -> list[str]:
    points = [point for point in host.mounts if any(f"{path}/".startswith(f"{point}/") for path in paths)]
    return [name for name in map(_mount_unit, points) if len(name) < 256]


def _mount_unit(point: str) -> str:
    """As `systemd-escape --path --suffix=mount` names it."""
    escaped = re.sub(rb"^\.|[^\w:./]", lambda byte: b"\\x%02x" % ord(byte[0]), point[1:].encode(errors="replace"))
    return f"{escaped.decode().replace('/', '-')}.mount"


def _launcher(placement: Placement, launch: Launch, host: Host, *, hides_side_ports: bool) -> list[str]:
    options = placement.options
    verify = options.spec.verify
    values = [
        *(("card", card.uuid) for card in placement.cards if not card.is_cpu),
        *(("need", max(size, 1)) for size in needs_of(placement)),
        *(("claim", f"{uuid}={size}") for uuid, size in claims_of(placement, host).items()),
        ("margin", placement.fit.margin),
        ("weights", _file_of_weights(placement, launch)),
        ("kind", options.variant.engine),
        *((("node", address) for address in launch.node.addresses) if launch.node else ()),
        *((("rank", launch.node.rank), ("tether-port", launch.node.link_port)) if launch.node else ()),
        ("address", "127.0.0.1" if launch.node else launch.loopback),
        ("port", launch.node.engine_port if launch.node else launch.port),
        ("model", options.names[0]),
        ("probe", placement.layout.setup.task),
        *(("feature", feature) for feature in placement.layout.setup.features),
        *_chat_options(placement, launch),
        ("prompt", verify.prompt or (not placement.layout.setup.judges_relevance and _ANY_TEXT)),
        ("expect", verify.expect),
        ("max-tokens", verify.expect and min(512, placement.fit.context // 2)),  # a reasoning model thinks first
        ("timeout", launch.timeout),
        ("hang-timeout", options.spec.hang_timeout),
        ("drain-timeout", options.spec.drain_timeout),
        *(_on_demand_options(options, launch.on_demand) if launch.on_demand else ()),
        ("path-prefix", options.path_prefix),
        ("key-variable", launch.has_key and ENGINES_ON_HOST[options.variant.engine].key_variable),
        ("key-flag", launch.has_key and options.variant.key_flag),
        *(("optional-flag", flag) for flag in ENGINES[options.variant.engine].optional_flags(options)),
    ]
    words = [f"--{name}={value}" for name, value in values if value]
    switches = {
        "--tls": options.uses_tls,
        "--fabric-manager": host.machine.fabric_manager and not placement.layout.on_cpu,
        "--p2p-fallback": may_fall_back(placement, launch),
        "--hide-side-ports": hides_side_ports,
    }
    return [PYTHON, "-I", launch.runtime, "launch", *words, *(switch for switch, on in switches.items() if on)]


def _chat_options(placement: Placement, launch: Launch) -> list[tuple[str, object]]:
    chat, variant = placement.layout.setup.chat, placement.options.variant
    mark = digest(_fingerprint(placement), variant.version)
    return [
        ("parsers", launch.parsers),
        # The nodes of a pipeline cannot start anew by themselves.
        ("reasoning-fallback", chat.may_drop_reasoning and not launch.node and mark),
        ("thinking-tokens", (chat.reasoning or launch.parsers) and min(512, placement.fit.context // 2)),
    ]


def claims_of(placement: Placement, host: Host) -> dict[str, int]:
    """A model on cards queues for RAM too, but only if it leaves much there."""
    claims = {card.uuid: placement.claim_on(card) for card in placement.cards}
    in_ram = placement.layout.in_ram(placement.fit.context)
    return claims | ({CPU: in_ram} if in_ram > host.cpu.total * _LARGE_SHARE_OF_RAM else {})


def _on_demand_options(options: EngineOptions, on_demand: OnDemand) -> list[tuple[str, object]]:
    certificate, key = options.tls_files
    for path in filter(None, options.tls_files):
        nginx_word(path)  # refused now, rather than on the host
    return [
        ("nginx", on_demand.nginx),
        ("idle-timeout", options.spec.idle_timeout),
        *(("alias", name) for name in options.names[1:]),
        ("certificate", certificate),
        ("certificate-key", key),
    ]


def _file_of_weights(placement: Placement, launch: Launch) -> str:
    """Not a folder, which is there as a mount point even while its disk is not."""
    model = placement.layout.model
    configs = [name for name in ("config.json", "params.json") if name in model.files]
    return posixpath.join(launch.weights, configs[0]) if launch.weights == model.folder and configs else launch.weights


def needs_of(placement: Placement) -> list[int]:
    is_unchecked = placement.layout.on_cpu or "memory" in placement.options.spec.ignore
    return [] if is_unchecked else placement.layout.least_free(placement.fit)


def _lines(argv: list[str]) -> list[list[str]]:
    starts = [position for position, word in enumerate(argv) if not position or word.startswith("--")]
    return [argv[start:end] for start, end in itertools.pairwise([*starts, len(argv)])]


def _fingerprint(placement: Placement) -> str:
    setup = placement.layout.setup
    return "".join(model.fingerprint for model in (setup.model, *setup.companions.by_source.values()))


def _binds(placement: Placement, launch: Launch, settings: Settings) -> tuple[list[str], list[str], str | None]:
    """Homes, temporary folders and shared memory look empty from inside, but for these."""
    model, written = placement.layout.model, placement.options.writes_to
    folder = posixpath.dirname(launch.program)
    needed = {settings.prefix, posixpath.dirname(folder) if folder.endswith("/bin") else folder}
    # The launcher waits for weights that are missing, and says so.
    weights: set[str] = set()
    others = placement.layout.setup.companions.by_source
    companions = [(path, others[text]) for text, path in launch.companions.items()]
    converted = [(launch.projector, model)] if launch.projector and not model.projector else []
    for path, files in [(launch.weights, model), *converted, *companions]:
        weights.update(files.binds if path == files.path else [])
        if path.startswith(f"{settings.weights_dir}/"):
            weights.add(path if path == files.folder else posixpath.dirname(path))
    weights.update([posixpath.dirname(launch.parsers)] if launch.parsers else [])
    hidden = filter(is_hidden, {*weights, *model.named_paths} - needed - {written})
    # It has temporary folders of its own, and needs to write there.
    optional = sorted(path for path in hidden if posixpath.normpath(path) not in ("/tmp", "/var/tmp", "/dev/shm"))
    return sorted(filter(is_hidden, needed)), optional, written if written in model.named_paths else None


def _devices(placement: Placement, host: Host) -> list[str]:
    if placement.layout.on_cpu:
        return []
    nodes = [*(f"{CARD_LINKS}/{card.uuid}" for card in placement.cards), "/dev/nvidiactl"]
    nodes += ["/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"]
    return nodes + (["char-nvidia-nvswitch", "char-nvidia-nvlink"] if host.machine.fabric_manager else [])
