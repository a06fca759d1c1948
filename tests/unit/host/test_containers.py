"""Which containers a reload of systemd would cut off their cards. The scenario `mixed` tries it on a kernel."""

import functools
import os
import stat
import subprocess
from types import SimpleNamespace

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._driver import steps
from ansible_collections.gpulab.llm.plugins.module_utils._service import deployment
from ansible_collections.gpulab.llm.plugins.module_utils._survey import containers
from ansible_collections.gpulab.llm.plugins.module_utils._system import systemd
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.settings import Settings
from ansible_collections.gpulab.llm.plugins.plugin_utils._render.services import agent_spec

NODES = {"nvidia0": (195, 0), "nvidia1": (195, 1), "nvidiactl": (195, 255), "nvidia-uvm": (511, 0)}
GIVEN = ("nvidia0", "nvidiactl", "nvidia-uvm")
LISTED = [f"/dev/char/{NODES[name][0]}:{NODES[name][1]} rwm" for name in GIVEN]
SCOPE = f"docker-{'ab' * 32}.scope"
RULES = ["DeviceAllow=/dev/char/195:0 rw", "DeviceAllow=/dev/char/195:255 rw", "DeviceAllow=/dev/char/511:0 rw"]


class Machine:
    """A node is a file that holds its name, since only root can make a real one. A hard link stands for a bind."""

    def __init__(self, root):
        self.root, self.shown, self.commands, self.status = root, [], [], 0
        self.write("proc/devices", "Character devices:\n195 nvidia\n511 nvidia-uvm\n\nBlock devices:\n")
        self.write("proc/1/ns/x", "").with_name("user").symlink_to("user:[1]")
        for name in NODES:
            self.write(f"dev/{name}", name)

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)
        return self.root / path

    def start(self, kind, *, nodes=GIVEN, allow=(), scope=SCOPE, user="user:[1]", **properties):
        folder, group = f"proc/{100 + len(self.shown)}", f"/system.slice/{scope}"
        properties = {"Id": scope, "ControlGroup": group, "Delegate": "yes", "DevicePolicy": "strict", **properties}
        rules = ["/dev/char/1:3 rwm", "char-* m", *allow] if properties["DevicePolicy"] == "strict" else []
        lines = [*map("=".join, properties.items()), *(f"DeviceAllow={rule}" for rule in rules)]
        self.shown.append("\n".join(lines))
        self.write(f"{folder}/cgroup", f"0::{group}/container\n")
        self.write(f"{folder}/ns/x", "").with_name("user").symlink_to(user)
        mounts = ["/dev", *(f"/dev/{name}" for name in nodes if kind in ("hook", "bound"))]
        mounts += ["/proc/driver/nvidia"] if kind == "hook" else []
        self.write(f"{folder}/mountinfo", "".join(f"7 6 0:5 / {point} rw - tmpfs none rw\n" for point in mounts))
        for name in nodes:
            node = self.write(f"{folder}/root/dev/{name}", name)
            if kind != "made":
                node.unlink()
                os.link(self.root / "dev" / name, node)

    def run(self, argv, **_):
        if argv[1] == "show":
            return subprocess.CompletedProcess(argv, 0, "\n\n".join(self.shown) + "\n", "")
        self.commands.append(argv)
        return subprocess.CompletedProcess(argv, self.status, "", "Access denied.\n")


def device(path):
    if not path.is_file():
        return None
    found = path.stat()
    number = os.makedev(*NODES[path.read_text()])
    return SimpleNamespace(st_mode=stat.S_IFCHR, st_rdev=number, st_ino=found.st_ino, st_dev=found.st_dev)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = Machine(tmp_path)
    monkeypatch.setattr(subprocess, "run", machine.run)
    monkeypatch.setattr(systemd, "is_init", lambda: True)
    monkeypatch.setattr(containers, "_device", device)
    monkeypatch.setattr(containers, "with_cards", functools.partial(containers.with_cards, tmp_path))
    return machine


SAFE = {
    "CDI or --device": {"kind": "made", "allow": LISTED},
    "with nodes that its libraries made": {"kind": "made", "allow": LISTED, "nodes": NODES},
    "the hook and --device": {"kind": "hook", "allow": LISTED},
    "by major": {"kind": "made", "allow": ["char-195 rwm", "char-511 rw"]},
    "by driver": {"kind": "made", "allow": ["char-nvidia* rw"]},
    "by path": {"kind": "made", "allow": [f"/dev/{name} rw" for name in GIVEN]},
    "privileged": {"kind": "made", "DevicePolicy": "auto"},
    "CDI under crun's program": {"kind": "made", "DevicePolicy": "auto", "BPFProgram": "device:/sys/fs/bpf/crun/x"},
    "no card": {"kind": "made", "nodes": ()},
    "a view of the host's /dev": {"kind": "whole", "nodes": NODES},
    "a login that poses as one": {"kind": "hook", "scope": "session-4.scope", "Delegate": "no"},
}
LOST = {
    "an older runc without the links": {"kind": "made"},
    "with only some of the links": {"kind": "made", "allow": LISTED[:2]},
    "listed for reading only": {"kind": "made", "allow": ["char-* r"]},
    "bound without the hook": {"kind": "bound"},
    "mounts that it could have forged": {"kind": "hook", "user": "user:[2]"},
    "the hook under crun's program": {"kind": "hook", "DevicePolicy": "auto", "BPFProgram": "device:/sys/fs/bpf/x"},
}


@pytest.mark.parametrize("how", SAFE.values(), ids=SAFE)
def test_a_container_that_is_safe_is_left_alone(machine, how):
    machine.start(**how)
    containers.keep_cards()
    assert containers.describe() == [] and machine.commands == []


def test_systemd_is_told_of_what_the_hook_gave_and_of_no_more(machine):
    machine.start("hook")
    assert containers.describe() == [{"name": "ab" * 6, "obstacle": None}] and machine.commands == []
    containers.keep_cards()
    assert machine.commands == [["systemctl", "set-property", "--runtime", "--", SCOPE, *RULES]]


@pytest.mark.parametrize("how", LOST.values(), ids=LOST)
def test_one_that_cannot_be_kept_is_a_refusal_before_any_change(machine, how):
    machine.start("hook", scope=f"docker-{'01' * 32}.scope")
    machine.start(**how)
    with pytest.raises(containers.WouldLoseCards, match=f"container {'ab' * 6} off its cards. Run again once"):
        containers.keep_cards()
    assert machine.commands == []


def test_a_refusal_by_systemd_is_one_by_us(machine):
    machine.start("hook")
    machine.status = 1
    with pytest.raises(containers.WouldLoseCards, match="Access denied"):
        containers.keep_cards()


def test_the_agent_writes_nothing_when_its_new_unit_would_cut_one_off(machine, monkeypatch):
    monkeypatch.setattr(deployment, "UNITS", str(machine.root / "UNITS"))
    monkeypatch.setattr(deployment, "folder_of", lambda _: machine.root / "FOLDER")
    monkeypatch.setattr(deployment, "_are_active", lambda *_: False)
    machine.start("made")
    with pytest.raises(containers.WouldLoseCards, match="off its cards"):
        deployment.Deployment(agent_spec(Settings().places, "v1", 4001, ["g"], ["192.0.2.1"])).carry_out()
    assert machine.commands == [] and not list(machine.root.glob("[A-Z]*"))


@pytest.mark.parametrize(
    ("is_upgrade", "how", "words"),
    [(True, SAFE["CDI or --device"], "a reboot would end"), (False, {"kind": "made"}, "off its cards")],
)
def test_the_driver_is_left_as_it_is_under_an_idle_container(machine, monkeypatch, is_upgrade, how, words):
    monkeypatch.setattr(steps.facts, "other_programs", lambda _: [])
    plan = SimpleNamespace(is_upgrade=is_upgrade, changes=True)
    assert steps._hindrance(plan, None, may_reboot=True) is None
    machine.start(**how)
    assert words in steps._hindrance(plan, None, may_reboot=True)
