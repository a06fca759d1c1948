"""An engine's command line and environment: its own part, and the user's."""

from __future__ import annotations

import posixpath

from ...module_utils._contract.paths import HOMES
from ...module_utils._system.escaping import flag_words
from .._engines import ENGINES
from .._engines.base.launch import Launch
from .._engines.base.layout import Placement
from .._types.host import Host
from .._types.problems import MIB

_SLOW_DISK = 50 * MIB  # a second
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


def lacks_p2p(placement: Placement, host: Host) -> bool:
    wanted = placement.options.spec.p2p
    absent = placement.layout.uses_p2p and any(link.p2p is False for link in host.links_among(placement.cards))
    return len(placement.cards) > 1 and (absent if wanted is None else not wanted)


def start_timeout(placement: Placement) -> int:
    options, size = placement.options, sum(placement.layout.model.files.values())
    return options.spec.start_timeout or options.variant.start_timeout + size // _SLOW_DISK // 60 * 60


def may_fall_back(placement: Placement, launch: Launch) -> bool:
    """Whether the launcher may turn peer-to-peer transfers off after a hang."""
    options = placement.options
    undecided = options.spec.p2p is None and not launch.without_p2p and len(placement.cards) > 1
    return undecided and not launch.node and ENGINES[options.variant.engine].may_turn_p2p_off(options)


def command_line(placement: Placement, launch: Launch) -> list[str]:
    options, engine = placement.options, ENGINES[placement.options.variant.engine]
    theirs = {engine.flags.subject(flag.name) for flag in options.flags} - set(engine.repeatable_flags)
    ours = engine.own_flags(placement.layout, placement.fit, launch.of_the_engine())
    flags = [flag for flag in ours if engine.flags.subject(flag.name) not in theirs]
    flags += [engine.with_paths(flag, launch.companions) for flag in options.flags]
    words = [word for flag in flags for word in flag_words(flag.name, flag.values, engine.dashed_value(flag.name))]
    return [*engine.program_words(launch), *words]


def environment(placement: Placement, launch: Launch) -> dict[str, str]:
    options, engine = placement.options, ENGINES[placement.options.variant.engine]
    theirs, paths = options.env, {**launch.install.paths, **engine.search_paths(launch)}
    folders = filter(None, [posixpath.dirname(launch.program), paths.pop("PATH", None)])
    return {
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "HOME": f"{HOMES}/{options.spec.unit.removesuffix('.service')}",
        **engine.environment(options, launch),
        **launch.install.env,
        **theirs,
        # Its compilers and ninja are found there.
        "PATH": ":".join([*folders, theirs.get("PATH", _SYSTEM_PATH)]),
        **{name: ":".join(filter(None, (folder, theirs.get(name)))) for name, folder in paths.items()},
    }
