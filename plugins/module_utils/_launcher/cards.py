"""The cards as the unit sees them: whether the model can start on them, and by which numbers."""

from __future__ import annotations

import argparse
import contextlib
import errno
import fcntl
import json
import os
import subprocess
import time
from pathlib import Path
from typing import Any, Callable, Iterator

from .._contract.paths import CARD_HOLDERS, CARD_LOCKS, FABRIC_MANAGER
from .._contract.records import read_known_cards
from .._gpu import nvml
from .._system.files import read_json
from .status import allow, report

_GIB = 2**30


class Obstacle(Exception):
    """It is no fault of the model's, and may pass."""


class DevicesMissing(Obstacle):
    """systemd builds the device filter when a unit starts, so only a new start finds them."""


def check(options: argparse.Namespace) -> list[int]:
    """Returns the integers that CUDA takes for our cards. A device filter renumbers them, so only the unit can tell."""
    if not options.cards:
        return []
    working = [card for card in seen_cards() if card["state"] != "lost"]  # NVML's order is the bus's
    seen = {card["uuid"]: card for card in working}
    if missing := [uuid for uuid in options.cards if uuid not in seen or seen[uuid]["state"] == "mig"]:
        cards = " and ".join(map(_with_slot, missing))
        raise DevicesMissing(f"Card {cards} is gone, lost or in MIG mode. Check `nvidia-smi` and `dmesg`.")
    if "NOTIFY_SOCKET" in os.environ:  # by hand, CUDA makes what it needs
        _check_nodes(options.cards)
    if options.fabric_manager and subprocess.call(["systemctl", "is-active", "--quiet", FABRIC_MANAGER]):
        raise Obstacle(f"{FABRIC_MANAGER} is not running, and CUDA fails without it. Start it.")
    for uuid, needed in zip(options.cards, options.needs):
        free = seen[uuid]["memory"]["free"]
        if free is not None and free < needed:
            sizes = f"{free / _GIB:.1f} GiB free, and the model needs {needed / _GIB:.1f}"
            raise Obstacle(f"Card {_with_slot(uuid)} has {sizes}. {_holders(seen[uuid])}")
    return [working.index(seen[uuid]) for uuid in options.cards]


def _with_slot(uuid: str) -> str:
    known = read_known_cards().get(uuid)
    return f"{uuid} ({known.name}, slot {known.pci_address})" if known else uuid


def _check_nodes(uuids: list[str]) -> None:
    for path in ("/dev/nvidia-uvm", *(f"{CARD_LOCKS}/{uuid}" for uuid in uuids)):
        try:
            os.close(os.open(path, os.O_RDONLY))
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.EPERM, errno.EACCES):
                raise DevicesMissing(f"{path}: {error.strerror}. See `journalctl -u gpulab-cards`.") from None


def _holders(card: dict[str, Any]) -> str:
    names = read_json(Path(CARD_HOLDERS))  # from here, other users' processes cannot be seen
    largest = sorted(card["processes"], key=lambda process: -(process["memory"] or 0))[:4]
    held = []
    for process in largest:
        name = names.get(str(process["pid"])) or f"pid {process['pid']}"
        held.append(f"{name} holds {process['memory'] / _GIB:.1f} GiB" if process["memory"] else f"{name} holds some")
    return f"{'; '.join(held)}." if held else "The driver does not say what holds the rest."


def seen_cards() -> list[dict[str, Any]]:
    """Asked in a child, so that the launcher keeps neither NVML's memory nor its hold on the driver."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            with open(writing, "w") as pipe:
                json.dump(_ask_driver(), pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        answer = json.loads(pipe.read() or '"NVML crashed"')
    os.waitpid(child, 0)
    if isinstance(answer, str):
        fix = "Reboot." if "mismatch" in answer else "Check `nvidia-smi`."
        raise DevicesMissing(f"The NVIDIA driver does not answer: {answer.rstrip('.')}. {fix}")
    return list(answer)


def _ask_driver() -> list[dict[str, Any]] | str:
    try:
        with nvml.session(nvml.load_bindings()) as session:
            return [{**card, "computing": session.computing(card)} for card in session.cards()]
    except nvml.Unavailable as failure:
        return str(failure)


@contextlib.contextmanager
def to_ourselves(uuids: list[str], interrupt: Callable[[], None]) -> Iterator[None]:
    """Engines size their cache by the card's free memory, so two must not load on one card at once."""
    with contextlib.ExitStack() as locks:
        for uuid in sorted(uuids):  # one order everywhere, so no deadlock
            said = False
            while not _try_lock(Path(CARD_LOCKS, uuid), locks):
                if not said:
                    said = True
                    report(f"Waiting for another model to finish loading on {uuid}")
                allow(1)
                interrupt()
                time.sleep(0.2)
        yield


def _try_lock(path: Path, locks: contextlib.ExitStack) -> bool:
    """Opens it anew each time, since root replaces a lock that others could open."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:  # run by hand; in a unit, `check` minds it
        return True
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return False
    locks.callback(os.close, descriptor)
    return True
