"""Runs as root before each model: a sandboxed unit cannot make device nodes, and its filter skips missing ones."""

from __future__ import annotations

import contextlib
import grp
import json
import os
import pwd
import re
import shutil
import stat
import subprocess
from pathlib import Path
from typing import Any

from .._contract.paths import CARD_HOLDERS, CARD_LINKS, CARD_LOCKS, UNITS
from .._contract.records import KnownCard, add_known_cards
from .._contract.unit_files import settings_named
from .._gpu import kernel, nvml
from .._survey.loans import note_for_launchers
from .._system.access_lists import allow
from .._system.files import read_text, write_whole


def prepare(user: str) -> int:
    try:
        with nvml.session(nvml.load_bindings()) as session:
            cards = [card for card in session.cards() if card["uuid"] and card["minor"] is not None]
    except nvml.Unavailable as failure:
        print(f"The NVIDIA driver does not answer: {failure}")
        return 1
    _make_nodes([card["minor"] for card in cards])
    _link({card["uuid"]: f"../nvidia{card['minor']}" for card in cards})
    _make_locks([card["uuid"] for card in cards], user)
    with contextlib.suppress(OSError):  # only for messages, so a full disk stops no model
        _note_for_units(cards)
        note_for_launchers(nvml.load_bindings())
    return 0


def _make_locks(uuids: list[str], user: str) -> None:
    """Anyone who can open a lock can hold it, so only the models' accounts may. After a rollback there are two.

    They are named one by one, since the group of `llm_user` may be everyone's.
    """
    texts = map(read_text, Path(UNITS).glob("llm-*.service"))
    others = {name for text in texts if "/runtime/current launch " in text for name in settings_named(text, "User")}
    uids = {(own := pwd.getpwnam(user).pw_uid)}
    for name in others:
        with contextlib.suppress(KeyError):
            uids.add(pwd.getpwnam(name).pw_uid)
    Path(CARD_LOCKS).mkdir(parents=True, exist_ok=True)
    for uuid in uuids:
        lock = Path(CARD_LOCKS, uuid)
        if lock.exists() and _is_open_to_others(lock, user):  # a new mode would not end a stranger's hold
            lock.unlink()
        os.close(os.open(lock, os.O_RDONLY | os.O_CREAT, 0o400))
        try:
            allow(lock, os.R_OK, uids=uids)
            os.chown(lock, 0, 0)
        except OSError:  # without access lists, the present account still gets in
            lock.chmod(0o400)
            os.chown(lock, own, 0)


def _is_open_to_others(lock: Path, user: str) -> bool:
    """Earlier releases opened it to the account's group. If that is its own, the file stays: a load may hold it."""
    found = lock.stat()
    if found.st_mode & stat.S_IRWXO or not found.st_gid:
        return bool(found.st_mode & stat.S_IRWXO)
    try:
        group = grp.getgrgid(found.st_gid)
    except KeyError:
        return True
    return bool({group.gr_name, *group.gr_mem} - {user})


def _note_for_units(cards: list[dict[str, Any]]) -> None:
    """What a sandboxed unit cannot find out: who holds its card, and where a card was that is gone."""
    holders = {}
    for pid in {process["pid"] for card in cards for process in card["processes"]}:
        found = kernel.describe_process(Path("/"), pid)
        home = f"container {found['container']}" if found["container"] else found["unit"]
        holders[pid] = f"{found['name'] or 'a process'} ({', '.join(filter(None, [f'pid {pid}', home]))})"
    write_whole(Path(CARD_HOLDERS), json.dumps(holders))
    add_known_cards({card["uuid"]: KnownCard(card["name"], card["pci_address"]) for card in cards})


def _make_nodes(minors: list[int]) -> None:
    if helper := shutil.which("nvidia-modprobe"):
        for arguments in [*(["-c", str(minor)] for minor in [*minors, 255]), ["-u", "-c", "0"]]:
            subprocess.run([helper, *arguments], check=False)
    elif not os.path.exists("/dev/nvidia-uvm") and shutil.which("modprobe"):
        # Starting NVML as root made the cards' own nodes. UVM's major number differs from boot to boot.
        subprocess.run(["modprobe", "nvidia-uvm"], check=False)
        if major := re.search(r"^\s*(\d+) nvidia-uvm$", read_text(Path("/proc/devices")), re.MULTILINE):
            for minor, node in enumerate(("/dev/nvidia-uvm", "/dev/nvidia-uvm-tools")):
                if not os.path.exists(node):
                    os.mknod(node, stat.S_IFCHR, os.makedev(int(major[1]), minor))
                    os.chmod(node, 0o666)


def _link(targets: dict[str, str]) -> None:
    folder = Path(CARD_LINKS)
    folder.mkdir(exist_ok=True)
    for link in folder.iterdir():
        if targets.get(link.name) != os.readlink(link):
            link.unlink()
    for uuid, target in targets.items():
        if not (folder / uuid).is_symlink():
            (folder / uuid).symlink_to(target)
