"""The text of our systemd units. Each value from outside passes through `unit_word`."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from ...module_utils._escaping import unit_line, unit_word
from ...module_utils._paths import (
    CARD_LINKS,
    CARDS_UNIT,
    FABRIC_MANAGER,
    HOMES,
    KEY_VARIABLES,
    KEYS,
    PYTHON,
    TARGET,
    UNIT_HEADER,
    is_hidden,
    unit_name,
)
from .._engines.advice import task_of
from .._hosts.host import Host
from .._memory.layout import PROCESS_CONTEXT
from .._placement.demand import Seat
from .._wishes.settings import Settings
from .._wishes.wish import ENGINES
from .engine import Launch, cache_folder, may_fall_back, served_names, start_timeout

_CREDENTIALS_SINCE = 247
# Left out, as they break CUDA or its compilers: PrivateDevices, ProcSubset and MemoryDenyWriteExecute.
SANDBOX = (
    "NoNewPrivileges=yes", "CapabilityBoundingSet=", "ProtectSystem=strict", "ProtectHome=tmpfs", "PrivateTmp=yes",
    "ProtectControlGroups=yes", "ProtectKernelTunables=yes", "ProtectKernelModules=yes", "ProtectKernelLogs=yes",
    "ProtectHostname=yes", "RestrictNamespaces=yes", "RestrictRealtime=yes", "RestrictSUIDSGID=yes",
    "LockPersonality=yes", "RemoveIPC=yes", "UMask=0077", "RestrictAddressFamilies=AF_INET AF_INET6 AF_UNIX AF_NETLINK",
    "SystemCallArchitectures=native", "SystemCallFilter=@system-service", "SystemCallErrorNumber=EPERM",
)  # fmt: skip
PROXY_SANDBOX = tuple(line for line in SANDBOX if line != "RemoveIPC=yes")


def unit_text(**sections: Sequence[str]) -> str:
    body = "\n\n".join("\n".join([f"[{name}]", *map(unit_line, lines)]) for name, lines in sections.items())
    return f"{UNIT_HEADER}\n{body}\n"


def service_part(text: str) -> str:
    """What a running process depends on. The other sections can change under it."""
    return text.partition("\n[Service]\n")[2].partition("\n[Install]\n")[0]


def has_install_section(text: str) -> bool:
    return "\n[Install]\n" in text


def own_folder(unit: str) -> str:
    """Under /run and /var/lib."""
    return f"gpulab/models/{unit.removesuffix('.service')}"


def model_unit(
    seat: Seat,
    launch: Launch,
    argv: list[str],
    env: Mapping[str, str],
    after: list[str],
    settings: Settings,
    host: Host,
) -> str:
    request, model = seat.layout.request, seat.layout.model
    first = [] if seat.layout.on_cpu else [CARDS_UNIT]
    first += [FABRIC_MANAGER] if first and host.machine.fabric_manager else []
    first += ["network-online.target"] if launch.node or launch.loopback not in ("127.0.0.1", "::1") else []
    unit = [
        f"Description={request.wish.name} in {ENGINES[request.row.engine]}",
        *(f"Wants={name}" for name in first),
        # Only the one before it: several that keep failing in turns would hold it up for good.
        *(f"After={name}" for name in [*first, *map(unit_name, sorted(after)[-1:])]),
        f"Before={TARGET}",
        f"PartOf={TARGET}",
        *mount_order(host, launch.weights, launch.runtime, launch.program, *model.binds),
        "StartLimitIntervalSec=0",
        "CollectMode=inactive-or-failed",
    ]
    service = [
        f"# The weights' fingerprint, so that new files restart it: {model.identity[:12]}",
        "Type=notify",
        f"User={settings.user}",
        f"ExecStart={_command([*_launcher(seat, launch, host), '--'], argv)}",
        *(f"Environment={unit_word(f'{name}={value}', 'environment')}" for name, value in env.items()),
        *_key(request.wish.unit, host) * launch.has_key,
        f"CacheDirectory={cache_folder(request.wish.unit)}",
        "CacheDirectoryMode=0700",
        f"StateDirectory={own_folder(request.wish.unit)}",
        f"RuntimeDirectory={own_folder(request.wish.unit)}",
        "RuntimeDirectoryPreserve=restart",
        f"SyslogIdentifier={request.wish.unit.removesuffix('.service')}",
        f"TimeoutStartSec={start_timeout(seat) + 60}",
        "TimeoutStopSec=30",  # llama.cpp does not end a long request when told to stop
        "KillMode=mixed",  # vLLM's workers outlive it, and keep their memory
        "Restart=always",
        "RestartSec=2",  # the launcher adds pauses that grow
        "LimitMEMLOCK=infinity",
        "LimitNOFILE=65536",
        *address_filter(launch.node.addresses if launch.node else allowed_clients(launch, settings)),
        # All models have one account. These two keep each from the others' homes, and from their /proc.
        f"TemporaryFileSystem={HOMES}:ro",
        *(["PrivateUsers=yes"] if host.machine.user_namespaces else []),
        *_binds(seat, launch, settings),
        *(["DeviceAllow=char-infiniband_verbs rw"] if launch.node and settings.device_filter else []),
        *(_device_filter(seat, host) if settings.device_filter else []),
        *SANDBOX,
        *(["ProtectProc=invisible"] if (host.machine.systemd or 0) >= _CREDENTIALS_SINCE else []),
    ]
    return unit_text(Unit=unit, Service=service, Install=[f"WantedBy={TARGET}"])


def mount_order(host: Host, *paths: str) -> list[str]:
    """Not RequiresMountsFor=: after a mount has failed once, systemd would never start the unit."""
    points = [point for point in host.mounts if any(f"{path}/".startswith(f"{point}/") for path in paths)]
    names = " ".join(name for name in map(_mount_unit, points) if len(name) < 256)
    return [f"Wants={names}", f"After={names}"] if names else []


def _mount_unit(point: str) -> str:
    """As `systemd-escape --path --suffix=mount` names it."""
    escaped = re.sub(rb"^\.|[^\w:./]", lambda byte: b"\\x%02x" % ord(byte[0]), point[1:].encode(errors="replace"))
    return f"{escaped.decode().replace('/', '-')}.mount"


def _launcher(seat: Seat, launch: Launch, host: Host) -> list[str]:
    request = seat.layout.request
    verify = request.wish.verify
    options = [
        *(("card", card.uuid) for card in seat.cards if not card.is_cpu),
        *(("need", max(size, 1)) for size in _needs(seat)),
        ("weights", _file_of_weights(seat, launch)),
        ("kind", request.row.engine),
        *((("node", address) for address in launch.node.addresses) if launch.node else ()),
        *((("rank", launch.node.rank), ("tether-port", launch.node.tether_port)) if launch.node else ()),
        ("address", "127.0.0.1" if launch.node else launch.loopback),
        ("port", launch.node.engine_port if launch.node else launch.port),
        ("model", served_names(seat)[0]),
        ("probe", task_of(seat.layout.setup)),
        ("prompt", verify.prompt),
        ("expect", verify.expect),
        ("max-tokens", verify.expect and min(512, seat.fit.context // 2)),  # a reasoning model thinks first
        ("timeout", start_timeout(seat)),
        ("hang-timeout", request.wish.hang_timeout),
        ("path-prefix", request.value("--api-prefix")),
        ("key-variable", launch.has_key and KEY_VARIABLES[request.row.engine]),
    ]
    words = [f"--{name}={value}" for name, value in options if value]
    switches = {
        "--tls": uses_tls(seat),
        "--fabric-manager": host.machine.fabric_manager and not seat.layout.on_cpu,
        "--p2p-fallback": may_fall_back(seat, launch),
    }
    return [PYTHON, "-I", launch.runtime, "launch", *words, *(switch for switch, on in switches.items() if on)]


def _file_of_weights(seat: Seat, launch: Launch) -> str:
    """Not a folder, which is there as a mount point even while its disk is not."""
    model = seat.layout.model
    is_folder = launch.weights == model.folder and "config.json" in model.files
    return posixpath.join(launch.weights, "config.json") if is_folder else launch.weights


def _needs(seat: Seat) -> list[int]:
    """By card, the free bytes without which the engine is sure to fail."""
    request, fit = seat.layout.request, seat.fit
    if seat.layout.on_cpu or "memory" in request.wish.ignore:
        return []
    if request.row.engine == "vllm":
        return [min(fit.budget, claim - PROCESS_CONTEXT) for claim in fit.claims]
    return [claim - PROCESS_CONTEXT - fit.memory.overhead for claim in fit.claims]


def address_filter(allowed: Sequence[str] | None) -> list[str]:
    others = [address for address in allowed or () if address not in ("127.0.0.1", "::1")]
    return [] if allowed is None else ["IPAddressDeny=any", f"IPAddressAllow={' '.join(['localhost', *others])}"]


def allowed_clients(launch: Launch, settings: Settings) -> Sequence[str] | None:
    return None if settings.allow_from is None else [launch.loopback, *settings.allow_from]  # the probe's own first


def uses_tls(seat: Seat) -> bool:
    return seat.layout.request.has("--ssl-certfile", "--ssl-cert-file")


def _command(launcher: list[str], engine: list[str]) -> str:
    """A line for the launcher, and one for each of the engine's flags."""
    words = [unit_word(word, "command") for word in launcher]
    for position, word in enumerate(engine):
        words += ["\\\n   "] if not position or word.startswith("--") else []
        words.append(unit_word(word, "command"))
    return " ".join(words)


def _key(unit: str, host: Host) -> list[str]:
    has_credentials = (host.machine.systemd or 0) >= _CREDENTIALS_SINCE
    return [f"LoadCredential=api_key:{KEYS}/{unit}" if has_credentials else f"EnvironmentFile={KEYS}/{unit}"]


def _binds(seat: Seat, launch: Launch, settings: Settings) -> Iterator[str]:
    """Homes and temporary folders look empty from inside, but for these."""
    model, written = seat.layout.model, seat.layout.request.value("--slot-save-path")
    folder = posixpath.dirname(launch.program)
    engine = posixpath.dirname(folder) if folder.endswith("/bin") else folder
    needed = {settings.prefix, engine}
    for path in sorted(filter(is_hidden, needed)):
        yield f"BindReadOnlyPaths={unit_word(path, 'path')}"
    # The launcher waits for weights that are missing, and says so.
    weights = {*(model.binds if launch.weights == model.path else [])}
    if launch.weights.startswith(f"{settings.weights_dir}/"):
        weights.add(launch.weights if launch.weights == model.folder else posixpath.dirname(launch.weights))
    for path in sorted(filter(is_hidden, {*weights, *model.companions} - needed - {written})):
        if posixpath.normpath(path) not in ("/tmp", "/var/tmp"):  # it has its own, and needs to write there
            yield f"BindReadOnlyPaths=-{unit_word(path, 'path')}"
    if written and written in model.companions:
        yield f"BindPaths=-{unit_word(written, 'path')}"


def _device_filter(seat: Seat, host: Host) -> list[str]:
    nodes = []
    if not seat.layout.on_cpu:
        nodes = [*(f"{CARD_LINKS}/{card.uuid}" for card in seat.cards), "/dev/nvidiactl"]
        nodes += ["/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"]
        nodes += ["char-nvidia-nvswitch", "char-nvidia-nvlink"] if host.machine.fabric_manager else []
    # ProtectClock turns the filter on by itself, so it belongs here.
    return ["DevicePolicy=closed", *(f"DeviceAllow={unit_word(node, 'path')} rw" for node in nodes), "ProtectClock=yes"]
