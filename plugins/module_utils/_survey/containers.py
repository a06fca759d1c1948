"""Other people's containers keep their cards when we reload systemd.

A reload has systemd apply each unit's own list of devices again. runc and crun give a container's scope the devices
of its specification, so cards from CDI or `--device` stay. Two kinds of card are missing from that list: those that
NVIDIA's legacy hook adds to the cgroup behind systemd's back, and those that an older runc leaves out for want of a
link in /dev/char. A container with no scope of the system's, as under the cgroupfs driver or without root, is safe.
"""

from __future__ import annotations

import contextlib
import fnmatch
import os
import re
import stat
import subprocess
from pathlib import Path
from typing import NamedTuple, Sequence

from .._contract.survey import ContainerFacts
from .._system import systemd
from .._system.errors import HostError
from .._system.files import read_text

_NODES = ("nvidia*", "nvidia-caps/*", "nvidia-caps-imex-channels/*")
_SCOPE = re.compile(r"(?:docker|libpod|crio|cri-containerd|nerdctl)-([0-9a-f]{12})[0-9a-f]*\.scope")
_CARD, _CONTROLS = re.compile(r"dev/nvidia\d+"), {"dev/nvidiactl", "dev/nvidia-uvm"}
_HOOKS_MOUNT = "/proc/driver/nvidia"


class WouldLoseCards(HostError):
    pass


class Container(NamedTuple):
    scope: str
    unlisted: list[int]  # the devices that it has, and that systemd does not know of
    from_hook: bool  # only then is it certain that it may open them, and has not just made their nodes
    has_program: bool  # crun's, which systemd attaches again whatever the list says

    @property
    def name(self) -> str:
        return match[1] if (match := _SCOPE.fullmatch(self.scope)) else self.scope

    @property
    def rules(self) -> list[str]:
        return [f"DeviceAllow=/dev/char/{os.major(device)}:{os.minor(device)} rw" for device in self.unlisted]

    @property
    def obstacle(self) -> str | None:
        if not self.unlisted or (self.from_hook and not self.has_program):
            return None
        message = (
            f"This run has to reload systemd, which would cut the container {self.name} off its cards. "
            "Run again once it has ended, or once its owner has started it anew with CDI and a current runtime."
        )
        rules = " ".join(f"'{rule}'" for rule in self.rules)
        by_hand = f" Or, if those cards are its to use, run `systemctl set-property --runtime {self.scope} {rules}`."
        return message if self.has_program else message + by_hand


def with_cards(root: Path = Path("/")) -> list[Container]:
    """Those in a scope that limits their devices, whether or not they compute now. Only root sees them all."""
    nodes = {
        str(path.relative_to(root)): status
        for pattern in _NODES
        for path in sorted((root / "dev").glob(pattern))
        if (status := _device(path))
    }
    if not nodes or not systemd.is_init():
        return []
    scopes = _limited_scopes()
    found = (_container(root, name, scopes[name], pids, nodes) for name, pids in _processes(root, scopes).items())
    return sorted(filter(None, found))


def describe() -> list[ContainerFacts]:
    """Those that a plain reload would cut off."""
    return [{"name": one.name, "obstacle": one.obstacle} for one in with_cards() if one.unlisted]


def keep_cards() -> None:
    """Tells systemd of the devices that the hook gave. If that is not enough for all, it changes nothing."""
    containers = [one for one in with_cards() if one.unlisted]
    if obstacles := [one.obstacle for one in containers if one.obstacle]:
        raise WouldLoseCards(" ".join(obstacles))
    for one in containers:
        argv = ["systemctl", "set-property", "--runtime", "--", one.scope, *one.rules]
        done = subprocess.run(argv, capture_output=True, text=True, check=False)
        if done.returncode and one in with_cards():  # or it has just ended
            raise WouldLoseCards(
                f"A reload of systemd would cut the container {one.name} off its cards, and systemd refuses to note "
                f"them: {done.stderr.strip()} Run again once the container has ended."
            )


def _limited_scopes() -> dict[str, dict[str, list[str]]]:
    """Not those of logins, in which any account could pose as a container."""
    shown = systemd.show_lists("*.scope", "ControlGroup", "Delegate", "DevicePolicy", "DeviceAllow", "BPFProgram")
    return {
        name: scope
        for name, scope in shown.items()
        if scope["ControlGroup"]
        and (scope["Delegate"] == ["yes"] or _SCOPE.fullmatch(name))
        and (_has_list(scope) or _has_program(scope))
    }


def _has_list(scope: dict[str, list[str]]) -> bool:
    return bool(scope["DeviceAllow"]) or scope["DevicePolicy"] != ["auto"]


def _has_program(scope: dict[str, list[str]]) -> bool:
    return any(program.startswith("device:") for program in scope["BPFProgram"])


def _processes(root: Path, scopes: dict[str, dict[str, list[str]]]) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for process in root.glob("proc/[0-9]*") if scopes else ():
        groups = [f"{line.split(':', 2)[-1]}/" for line in read_text(process / "cgroup").split("\n")]
        for name, scope in scopes.items():
            if any(group.startswith(f"{scope['ControlGroup'][0]}/") for group in groups):
                found.setdefault(name, []).append(process)
    return found


def _container(
    root: Path, name: str, scope: dict[str, list[str]], processes: Sequence[Path], nodes: dict[str, os.stat_result]
) -> Container | None:
    devices = {node.st_rdev for node in nodes.values()}
    held, hooked, made = set(), set(), set()
    for process in processes:
        mounts = set(re.findall(r"(?m)^\d+ \d+ [^ ]+ [^ ]+ ([^ ]+)", read_text(process / "mountinfo")))
        # In a user namespace of its own, a process can mount what it likes.
        has_hook = _HOOKS_MOUNT in mounts and _user_namespace(process) == _user_namespace(root / "proc/1")
        held |= _opened(process) & devices
        for path, ours in nodes.items():
            theirs = _device(process / "root" / path)
            if not theirs or theirs.st_rdev != ours.st_rdev:
                continue
            if f"/{path}" in mounts:
                held.add(ours.st_rdev)
                if has_hook and os.path.samestat(ours, theirs):
                    hooked.add(ours.st_rdev)
            elif not os.path.samestat(ours, theirs):  # or it merely sees the host's whole /dev
                made.add(path)
    listed = {device for device in devices if any(_admits(root, rule, device) for rule in scope["DeviceAllow"])}
    # NVIDIA's libraries make further nodes, which the container cannot open. So only what CUDA needs counts.
    cards = {nodes[path].st_rdev for path in made if _CARD.fullmatch(path)}
    held |= {nodes[path].st_rdev for path in made & _CONTROLS} | (cards & listed or cards)
    if not held:
        return None
    if _has_program(scope):  # it holds all but the hook's
        return Container(name, sorted(hooked), from_hook=True, has_program=True)
    return Container(name, sorted(held - listed), from_hook=held - listed <= hooked, has_program=False)


def _device(path: Path) -> os.stat_result | None:
    try:
        status = path.lstat()
    except OSError:
        return None
    return status if stat.S_ISCHR(status.st_mode) else None


def _user_namespace(process: Path) -> str | None:
    try:
        return os.readlink(process / "ns/user")
    except OSError:
        return None


def _opened(process: Path) -> set[int]:
    found = set()
    with contextlib.suppress(OSError):
        for link in (process / "fd").iterdir():
            with contextlib.suppress(OSError):
                if os.readlink(link).startswith("/dev/nvidia"):  # a file on a dead mount would hang a stat
                    found.add(link.stat().st_rdev)
    return found


def _admits(root: Path, rule: str, device: int) -> bool:
    what, _, access = rule.rpartition(" ")
    major, minor = os.major(device), os.minor(device)
    if not {"r", "w"} <= set(access):
        return False
    if what.startswith("char-"):
        characters = read_text(root / "proc/devices").partition("Block devices")[0]
        names = re.findall(rf"(?m)^ *{major} (.+)$", characters)
        return any(fnmatch.fnmatchcase(name, what[len("char-") :]) for name in (str(major), *names))
    if what.startswith("/dev/char/"):  # systemd reads the numbers from the name, with or without the link
        return what == f"/dev/char/{major}:{minor}"
    node = _device((root / what.lstrip("/")).resolve())
    return bool(node and node.st_rdev == device)
