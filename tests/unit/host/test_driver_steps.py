"""What `driver` does to a host, and in which order, over a package manager and a systemd that only take notes."""

import subprocess
from pathlib import Path

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._contract.distributions import DISTRIBUTIONS
from ansible_collections.gpulab.llm.plugins.module_utils._driver import facts, install, plan, steps
from ansible_collections.gpulab.llm.plugins.module_utils._driver.candidates import DriverCandidate
from ansible_collections.gpulab.llm.plugins.module_utils._driver.cards import OPEN, PciDevice
from ansible_collections.gpulab.llm.plugins.module_utils._driver.choice import DriverError, Hardware
from ansible_collections.gpulab.llm.plugins.module_utils._driver.manager import Failed, PackageManager, Transaction
from ansible_collections.gpulab.llm.plugins.module_utils._gpu import kernel, nvml
from ansible_collections.gpulab.llm.plugins.module_utils._survey import system
from ansible_collections.gpulab.llm.plugins.modules._driver import take_step
from fake_host import RUNNING
from planning import UNITS, Lab
from simulation.hardware import RTX3090, cards

OLD, NEW = "580.1.1", "590.1.1"
PACKAGES = ("nvidia-kernel-open-dkms", "nvidia-driver-cuda")
MODELS = [
    {"name": "chat", "model": "/srv/models/Qwen3-0.6B"},
    {"name": "nap", "model": "/srv/models/Qwen3-0.6B", "state": "on_demand"},
]
DRAIN = ["stop llm-nap.socket", "stop llm-chat.service llm-nap.service"]
UPGRADE = ["fetch", *DRAIN, f"install {NEW}"]
RESUME = "start llm-chat.service llm-nap.socket"
STRANGERS = {
    "a shell's job": {"name": "python3", "unit": "session-7.scope", "container": None},
    "a container": {"name": "python3", "unit": None, "container": "0123456789ab"},
    "a service": {"name": "ollama", "unit": "ollama.service", "container": None},
    "a hidden process": {"name": None, "unit": None, "container": None},
}


class Machine:
    def __init__(self, host, monkeypatch):
        self.host, self.done, self.processes = host, [], {}
        self.loaded = self.on_disk = OLD
        self.unsigned = self.harm = None
        self.removes, self.failing, self.meanwhile = {}, set(), {}
        self.pin, machine = host.path("/pin"), self

        class Manager(PackageManager):
            @staticmethod
            def installed():
                return dict.fromkeys(PACKAGES, machine.on_disk) if machine.on_disk else {}

            @staticmethod
            def outdated_pin():
                return machine.harm

            def read_sources(self, sources):
                return {"nvidia": {name: {OLD, NEW} for name in PACKAGES}}

            def headers_for(self, kernel):
                return ["linux-headers"]

            def files(self, candidate):
                return {str(machine.pin): candidate.version}

            def simulate(self, candidate, packages):
                return Transaction(
                    dict.fromkeys(packages, candidate.version), machine.removes.get(candidate.version, [])
                )

            def fetch(self, candidate, packages, old, folder):
                machine.step("fetch")

            def install(self, candidate, packages):
                machine.step(f"install {candidate.version}")
                machine.on_disk = candidate.version

            def restore(self, old, new, folder):
                machine.step(f"restore {old[PACKAGES[0]]}")

        def gather(_):
            on_card = [{"pid": pid, **process} for pid, process in self.processes.items()]
            return {"driver": {"state": "ok"}, "cards": [{"processes": []}, {"processes": on_card}]}

        for module, name, value in [
            (steps, "MANAGERS", {"apt": Manager}),
            (system, "distribution", lambda: DISTRIBUTIONS["debian 12"]),
            (facts, "hardware", lambda: Hardware([PciDevice("0000:01:00.0", 0x2204)])),
            (facts, "loaded", lambda: self.loaded and DriverCandidate(None, self.loaded, OPEN)),
            (facts, "next_kernel", lambda: "0.0-test"),
            (facts, "check_not_from_installer", lambda: None),
            (facts, "secure_boot_obstacle", lambda _: self.unsigned),
            (nvml, "load_bindings", lambda _: None),
            (facts.facts, "gather", gather),
            (kernel, "library_version", lambda _: self.on_disk),
            (kernel, "describe_process", lambda _, pid: self.processes[pid]),
            *((module, "module_of", lambda _: (self.on_disk or "", True)) for module in (plan, install)),
            *((module, "NOUVEAU", str(host.path("/nouveau.conf"))) for module in (plan, install)),
            (install, "_RECORD", Path(install.DRIVER_FOLDER, "unfinished.json")),
            (install, "_OLD", Path(install.DRIVER_FOLDER, "old")),
        ]:
            monkeypatch.setattr(module, name, value)
        self._systemd = subprocess.run
        monkeypatch.setattr(subprocess, "run", self._run)

    def _run(self, argv, **options):
        assert argv[0] == "systemctl", "No other program may run on the machine of the tests."
        if argv[1] in ("stop", "start"):
            self.step(" ".join([argv[1], *(word for word in argv[2:] if word.startswith("llm-"))]))
        return self._systemd(argv, **options)

    def step(self, name):
        self.done.append(name)
        self.processes |= self.meanwhile.get(name, {})
        if name in self.failing:
            raise Failed("it broke")

    def converge(self, *, may_reboot, step="install", check_mode=False, **requirements):
        params = {
            "step": step,
            "requirements": requirements,
            "mirror": None,
            "may_reboot": may_reboot,
            "_nvml_source": "",
        }
        result = take_step(params, check_mode=check_mode)
        return {**result, "text": " ".join(result["lines"])}


@pytest.fixture
def machine(fake_host, monkeypatch):
    lab = Lab(cards(RTX3090))
    lab.apply(MODELS)
    fake_host.deploy(lab).write("/pin", OLD)
    fake_host.write(f"{UNITS}llm-theirs.service", "[Service]\nExecStart=/bin/true\n")
    fake_host.units["llm-theirs.service"] = RUNNING
    return Machine(fake_host, monkeypatch)


@pytest.mark.parametrize(
    ("loaded", "on_disk", "may_reboot", "done", "reboots"),
    [
        (None, None, False, ["fetch", f"install {NEW}"], False),
        (None, None, True, ["fetch", f"install {NEW}"], True),
        (None, NEW, False, [], False),
        (None, NEW, True, [], True),
        (OLD, OLD, False, [], False),
        (OLD, OLD, True, UPGRADE, True),
        (OLD, NEW, False, [], False),
        (OLD, NEW, True, DRAIN, True),
        (NEW, NEW, False, [], False),
        (NEW, NEW, True, [], False),
    ],
)
def test_it_drains_and_reboots_only_if_it_must_and_may(machine, loaded, on_disk, may_reboot, done, reboots):
    machine.loaded, machine.on_disk = loaded, on_disk
    for look in ({"step": "plan"}, {"check_mode": True}):
        planned = machine.converge(may_reboot=may_reboot, **look)
        assert (machine.done, machine.pin.read_text(), planned["reboots"]) == ([], OLD, reboots)
    result = machine.converge(may_reboot=may_reboot)
    assert (machine.done, result["reboots"]) == (done, reboots)
    assert ("llm_driver_reboot=true" in result["text"]) == (loaded != NEW and not may_reboot)


@pytest.mark.parametrize("on_disk", [OLD, NEW])
@pytest.mark.parametrize("stranger", STRANGERS)
def test_a_host_where_others_use_a_card_is_left_as_it_is(machine, stranger, on_disk):
    machine.on_disk, machine.processes[4242] = on_disk, STRANGERS[stranger]
    result = machine.converge(may_reboot=True)
    assert (machine.done, result["installs"], result["reboots"], result["waits"]) == ([], False, False, False)
    assert "(pid 4242)" in result["text"] and machine.pin.read_text() == OLD


def test_someone_elses_unit_with_a_name_like_ours_is_someone_elses_job(machine):
    machine.processes[4242] = {"name": "vllm", "unit": "llm-theirs.service", "container": None}
    assert not machine.converge(may_reboot=True)["reboots"] and machine.done == []


@pytest.mark.parametrize("done", [["fetch"], ["fetch", *DRAIN]], ids=["download", "drain"])
def test_a_job_that_begins_before_the_install_leaves_the_host_as_it_was(machine, done):
    machine.meanwhile[done[-1]] = {4242: STRANGERS["a shell's job"]}
    with pytest.raises(DriverError, match=r"python3 \(pid 4242\)"):
        machine.converge(may_reboot=True)
    assert (machine.done, machine.pin.read_text(), install.is_unfinished()) == ([*done, RESUME], OLD, False)


def test_a_job_that_begins_during_the_install_is_not_ended_and_the_next_run_finishes(machine):
    machine.meanwhile[f"install {NEW}"] = {4242: STRANGERS["a shell's job"]}
    with pytest.raises(DriverError, match=r"python3 \(pid 4242\)"):
        machine.converge(may_reboot=True)
    machine.processes, machine.meanwhile, machine.host.units = {}, {}, {}
    result = machine.converge(may_reboot=True)
    assert result["reboots"] and result["units"] == ["llm-chat.service", "llm-nap.service"]


@pytest.mark.parametrize("unit", ["llm-chat.service", "nvidia-persistenced.service"])
def test_our_models_and_the_drivers_own_services_hold_up_no_reboot(machine, unit):
    machine.processes[7000] = {"name": "engine", "unit": unit, "container": None}
    assert machine.converge(may_reboot=True)["reboots"] and machine.done == UPGRADE


@pytest.mark.parametrize("foreign", ["docker-ce", "slurmd", "xserver-xorg-core"])
def test_a_driver_that_would_remove_a_foreign_package_is_not_installed(machine, foreign):
    machine.removes[NEW] = ["nvidia-kernel-dkms", foreign]
    result = machine.converge(may_reboot=True)
    assert result["version"] == OLD and f"it would remove {foreign}" in result["text"]
    with pytest.raises(DriverError, match=f"it would remove {foreign}"):
        machine.converge(may_reboot=True, branch=590)
    assert machine.done == []


def test_the_old_drivers_own_packages_may_go(machine):
    machine.removes[NEW] = ["nvidia-kernel-dkms", "libcuda1"]
    assert machine.converge(may_reboot=True)["version"] == NEW and machine.done == UPGRADE


@pytest.mark.parametrize(
    ("failing", "done"),
    [("fetch", ["fetch"]), (f"install {NEW}", [*UPGRADE, f"restore {OLD}"])],
    ids=["fetch", "install"],
)
def test_a_failure_leaves_the_old_driver_and_the_models_running(machine, failing, done):
    machine.failing.add(failing)
    with pytest.raises(Failed, match="it broke"):
        machine.converge(may_reboot=True)
    assert machine.done == [*done, RESUME]
    assert machine.pin.read_text() == OLD and not install.is_unfinished()


def test_the_next_run_starts_the_models_that_one_that_was_cut_short_has_drained(machine):
    machine.converge(may_reboot=True)
    machine.loaded, machine.host.units = NEW, {}
    result = machine.converge(may_reboot=False)
    assert (result["reboots"], result["waits"], result["units"]) == (
        False,
        True,
        ["llm-chat.service", "llm-nap.service"],
    )


def test_under_secure_boot_a_working_driver_stays_though_a_newer_exists(machine):
    machine.unsigned = "Secure Boot is on"
    result = machine.converge(may_reboot=True)
    assert (result["version"], machine.done) == (OLD, []) and "Secure Boot would not load" in result["text"]
    machine.on_disk = machine.loaded = None
    with pytest.raises(DriverError, match="Secure Boot is on"):
        machine.converge(may_reboot=True)


def test_a_driver_that_has_nothing_in_place_of_the_desktops_is_not_installed(machine):
    machine.removes[NEW] = ["xserver-xorg-video-nvidia-580"]
    result = machine.converge(may_reboot=True)
    assert result["version"] == OLD and "nothing in place of xserver-xorg-video-nvidia-580" in result["text"]


def test_a_harmful_pin_is_renewed_even_where_the_driver_has_to_stay(machine):
    machine.harm = "It breaks apt"
    machine.pin.write_text("as it was")
    assert machine.converge(may_reboot=False, check_mode=True)["installs"] and machine.pin.read_text() == "as it was"
    result = machine.converge(may_reboot=False)
    assert (machine.pin.read_text(), machine.done, result["reboots"], result["waits"]) == (OLD, [], False, False)
