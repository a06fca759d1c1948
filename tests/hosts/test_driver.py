"""From no driver to serving, and through upgrades behind a gateway. The packages are small, and the cards simulated.

The tests run in order, and each leaves the hosts to the next.
"""

import contextlib
import functools
import json

import pytest
import yaml
from simulation.packaged_driver import KERNEL
from testlab import hosts, nvidia_repository, runs, scenario
from testlab.load import steady_clients

GATEWAY, AMPERE, VOLTA = NAMES = ("driver1", "driver2", "driver3")
CARDS = {AMPERE: "busy", VOLTA: "switched"}
R570, R580, R590 = nvidia_repository.VERSIONS
VARIANTS = [{"name": name, "source": {"path": "/opt/stand-in/engine"}} for name in ("stock", "stock-cu12", "sm70")]
MODELS = [
    {"name": "chat", "model": "/srv/models/Qwen3-0.6B", "listen": "0.0.0.0", "gpus": [0]},
    {"name": "rare", "model": "/srv/models/Qwen3-0.6B", "listen": "0.0.0.0", "gpus": [1], "state": "on_demand"},
]


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    nvidia_repository.build(folder / "nvidia")
    entries = {
        name: {"ansible_ssh_common_args": f"-F {hosts.ssh_config(name)}", "llm_address": f"192.0.2.{name[-1]}"}
        | ({"llm_models": MODELS} if name in CARDS else {})
        for name in NAMES
    }
    shared = {"llm_engines": VARIANTS, "llm_api_key": "k", "llm_mirrors": {"nvidia": "http://192.0.2.1:8080"}}
    lab = {"hosts": entries, "vars": shared, "children": {"llm_gateway": {"hosts": {GATEWAY: None}}}}
    (folder / "inventory.yml").write_text(yaml.safe_dump({"all": lab}))
    with contextlib.ExitStack() as stack:
        for name in NAMES:
            stack.callback(hosts.down, name)
            scenario.create(name, "bookworm", lab=CARDS.get(name), old_python=name == VOLTA)
        hosts.link(*NAMES)
        hosts.unpack(GATEWAY, hosts.archive("-C", folder, "nvidia"), "/srv")
        hosts.unpack(GATEWAY, hosts.archive("-C", hosts.ROOT / "molecule", "simulation"), "/opt/simulation")
        hosts.check(GATEWAY, "sudo systemd-run python3 -m http.server -d /srv/nvidia 8080")
        for name, cards in CARDS.items():
            hosts.check(name, f"cd /opt/simulation && sudo python3 -B -m simulation.packaged_driver prepare {cards}")
        yield functools.partial(runs.run, folder / "inventory.yml")


def packages(name):
    return hosts.check(name, "dpkg-query -W; cat /etc/apt/*.d/*gpulab* /etc/modprobe.d/gpulab* 2>/dev/null; true")


def loaded(name):
    words = hosts.check(name, "cat /proc/driver/nvidia/version").split()
    return words[-2], "open" if "Open" in words else "proprietary"


def states(name):
    return {
        model["name"]: model["state"] for model in json.loads(hosts.ssh(name, "gpulab status --json").stdout)["models"]
    }


def said(run):
    print(run.printed)  # pytest shows it with a failure
    return " ".join(run.printed.split())


def clients():
    return steady_clients(GATEWAY, "http://127.0.0.1:4000", "k", ["chat"], threads=4)


def test_a_v100_that_is_asked_for_590_is_refused(play):
    before, run = packages(VOLTA), play("driver", "--limit", VOLTA, llm_driver_branch=590)
    assert run.status and "Tesla V100" in said(run) and "last branch that runs it is 580" in said(run)
    assert packages(VOLTA) == before


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        ("touch /usr/bin/nvidia-uninstall", ".run installer"),
        ("touch /boot/vmlinuz-100.1-own", "headers of kernel 100.1-own"),
        ("install /opt/mokutil /usr/local/bin/mokutil", "Secure Boot is on"),
    ],
)
def test_so_is_whatever_else_cannot_work(play, cause, words):
    hosts.check(VOLTA, f"printf '#!/bin/sh\\necho SecureBoot enabled\\n' | sudo tee /opt/mokutil; sudo {cause}")
    before, run = packages(VOLTA), play("driver", "--limit", VOLTA)
    hosts.check(VOLTA, f"sudo rm {cause.split()[-1]}")
    assert run.status and words in said(run) and packages(VOLTA) == before, run.output


def test_a_repository_with_a_wrong_signature_is_not_used(play):
    release = "/srv/nvidia/debian12/x86_64/InRelease"
    hosts.check(GATEWAY, f"sudo sed -i.good s/NVIDIA/AIDIVN/ {release}")
    run = play("driver", "--limit", VOLTA, llm_driver_source="nvidia")
    hosts.check(GATEWAY, f"sudo mv {release}.good {release}")
    assert run.status and "BADSIG" in run.output


def test_check_mode_shows_all_and_changes_nothing(play):
    before, run = list(map(packages, CARDS)), play("driver", "--check", "--diff")
    assert run.changed == 2 and list(map(packages, CARDS)) == before
    for words in [
        f"Driver {R590} with the open",
        f"Driver {R580} with the proprietary",
        "Branch 590 drops the Tesla V100",
    ]:
        assert words in said(run)
    assert f"+Pin: version {R580}-*" in run.output and f"install nvidia-fabricmanager {R580}-1" in run.output


def test_from_no_driver_to_serving(play):
    first = play("driver", llm_driver_branch=570)
    assert first.changed and "loads at the next boot" in said(first) and "stock (from 580)" in said(first)
    assert "nvidia-settings" not in packages(VOLTA) and "blacklist nouveau" in packages(VOLTA)
    assert play("driver", llm_driver_branch=570, llm_driver_reboot=True).changed
    assert list(map(loaded, CARDS)) == [(R570, "open"), (R570, "proprietary")]
    assert play("driver", llm_driver_branch=570, llm_driver_reboot=True).changed == 0
    assert play("site").changed and states(VOLTA)["chat"] == states(AMPERE)["chat"] == "ready"
    assert "nvidia" not in hosts.check(VOLTA, "apt-get --simulate dist-upgrade")


def test_without_leave_to_reboot_or_beside_a_stranger_nothing_changes(play):
    before, run = packages(AMPERE), play("driver", "--limit", AMPERE)
    assert run.changed == 0 and "-e llm_driver_reboot=true" in said(run)
    hold = "cd /etc/simulated-gpus; echo 99999999 >holds/$$_$(grep -om1 'GPU-[^ ]*' cards); exec sleep 600"
    hosts.check(AMPERE, f"sudo tee /opt/train <<'END'\n{hold}\nEND\nsudo systemd-run -u train sh /opt/train")
    run = play("driver", "--limit", AMPERE, llm_driver_reboot=True)
    hosts.check(AMPERE, "sudo systemctl stop train")
    assert run.changed == 0 and "sleep (pid" in said(run) and packages(AMPERE) == before


def test_a_host_with_a_loan_is_left_alone(play):
    assert play("site", "--limit", AMPERE, llm_lending={"groups": []}).changed
    hosts.check(AMPERE, "sudo gpulab borrow --count 1 --for 1h")
    before, run = packages(AMPERE), play("driver", "--limit", AMPERE, llm_driver_reboot=True)
    hosts.check(AMPERE, "sudo gpulab give-back")
    assert run.changed == 0 and "back from the loan to root" in said(run) and packages(AMPERE) == before
    runs.eventually(lambda: states(AMPERE)["chat"] == "ready")


def test_a_failed_install_leaves_the_old_driver_working_and_the_next_host_alone(play):
    hosts.check(AMPERE, f"sudo touch /etc/simulated-gpus/no-build-{R580}")
    before, boots = list(map(packages, CARDS)), list(map(hosts.boot_id, CARDS))
    with clients() as outcomes:
        run = play("driver", llm_driver_branch=580, llm_driver_reboot=True)
    hosts.check(AMPERE, f"sudo rm /etc/simulated-gpus/no-build-{R580}")
    assert run.status and f"no module was built for kernel {KERNEL}" in said(run) and set(outcomes) == {"whole"}
    assert f"{VOLTA}: Driver" not in run.output
    assert list(map(packages, CARDS)) == before and list(map(hosts.boot_id, CARDS)) == boots
    assert runs.eventually(lambda: states(AMPERE)["chat"] == "ready")


def test_two_hosts_are_upgraded_and_no_request_is_lost(play):
    boots = list(map(hosts.boot_id, CARDS))
    with clients() as outcomes:
        assert play("driver", llm_driver_branch=580, llm_driver_reboot=True).changed
    assert set(outcomes) == {"whole"}, outcomes
    assert [loaded(name)[0] for name in CARDS] == [R580] * 2 and not {*boots} & {*map(hosts.boot_id, CARDS)}
    assert f"nvidia-fabricmanager\t{R580}" in packages(VOLTA) and "fabricmanager-570\t5" not in packages(VOLTA)
    assert hosts.check(VOLTA, "gpulab doctor") == "Nothing is wrong.\n"


def test_a_run_that_is_cut_short_is_finished_by_the_next(play):
    assert play("driver", "--limit", AMPERE, kill_at=": Reboot]", llm_driver_reboot=True).status < 0
    hosts.wait_for_boot(AMPERE)
    play("driver", "--limit", AMPERE, llm_driver_reboot=True)
    assert loaded(AMPERE) == (R590, "open") and states(AMPERE)["chat"] == "ready"
    assert play("driver", "--limit", AMPERE, llm_driver_reboot=True).changed == 0


def test_naming_the_earlier_branch_goes_back(play):
    assert play("driver", "--limit", AMPERE, llm_driver_branch=570, llm_driver_reboot=True).changed
    assert loaded(AMPERE)[0] == R570 and states(AMPERE)["chat"] == "ready"
    assert not any(version in packages(AMPERE) for version in (R580, R590))


def test_doctor_warns_beforehand(play):
    hosts.check(VOLTA, "sudo rm /etc/apt/preferences.d/00-gpulab-nvidia; sudo mkdir -p /lib/modules/100.1/kernel")
    hosts.check(VOLTA, f"sudo apt-get -y install nvidia-fabricmanager={R590}-1")
    warnings = " ".join(hosts.ssh(VOLTA, "sudo gpulab doctor").stdout.split())
    assert f"A pending update brings nvidia-driver-cuda {R590}. Branch 590 drops the Tesla V100" in warnings
    assert (
        "kernel 100.1 has no module" in warnings and f"The fabric manager is {R590} and the driver {R580}" in warnings
    )
