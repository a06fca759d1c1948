"""Drivers, reboots and cards. Each test leaves the host as it found it."""

import pytest
from simulation.hardware import LABS, R535, R580
from testlab import hosts

V100, FIRST, SECOND = LABS["mixed"]
NEWER, R590 = "580.173.02", "590.44.01"
HOLDS = "/etc/simulated-gpus/holds"


@pytest.fixture
def boot(name, driver):
    def with_driver(loaded=R580, **settings):
        driver(lab="mixed", loaded=loaded, **settings)
        hosts.reboot(name)

    return with_driver


def test_a_driver_upgrade_restarts_nothing_and_needs_only_the_reboot(
    doctor, host, play, models, driver, boot, all_up, invocations
):
    before = invocations()
    driver(lab="mixed", loaded=R580, library=NEWER)
    models[1]["context"] = 1024
    message = play("site", llm_models=models).errors[0]["message"]
    assert R580 in message and NEWER in message and "Reboot." in message
    assert "a version mismatch. Reboot." in doctor() and "gpulab_reboot_pending 1" in host.check_output(
        "gpulab metrics"
    )

    driver(lab="mixed", loaded=R580, library=NEWER, on_disk=R580)
    assert "A reboot will not help" in play("site").errors[0]["message"] and invocations() == before
    assert "A reboot will not help" in doctor()

    boot(NEWER)
    all_up()
    assert play("site").changed == 0
    assert "Error" not in doctor()


def test_power_limits_and_persistence_mode_are_set_at_boot(host, play):
    def limits():
        return [host.run(f"cat {HOLDS}/power-{card.uuid}").stdout for card in LABS["mixed"]]

    assert limits() == ["", "280000", "280000"] and host.file(f"{HOLDS}/persistent-{FIRST.uuid}").exists
    assert play("site", llm_power_limits=[{"gpus": [1], "watts": 250}]).changed and limits() == ["", "250000", "350000"]
    assert play("site").changed


def test_a_driver_that_no_longer_fits_replaces_only_that_engine(doctor, play, driver, invocations, restarted):
    before = invocations()
    driver(lab="mixed", loaded=R535)
    assert "model a: Its engine needs driver 580" in doctor()
    run = play("site")
    assert [run.model(name)["variant"] for name in ("old", "a")] == ["cuda12", "stock-cu12"]
    assert run.changed and "old" not in restarted(before)


def test_a_driver_that_drops_the_v100_is_named_with_the_way_out(doctor, play, boot, eventually, invocations, status):
    boot(R590, drops=[V100.serial])
    eventually(lambda: len(invocations()) == 2 and "is gone" in status("old"))
    run = play("site")
    warnings = " ".join(problem["message"] for problem in run.plan["problems"])
    assert "Driver 590.44.01 does not drive card 0000:03:00.0 (Tesla V100" in warnings
    assert "Install R580" in warnings and "nvidia-kernel-dkms" in warnings and run.changed == 0
    assert "does not drive card 0000:03:00.0 (Tesla V100" in doctor()


def test_a_card_that_is_gone_keeps_only_its_model_down(doctor, play, boot, eventually, invocations, status, placement):
    boot(gone=[FIRST.serial])
    eventually(lambda: f"{FIRST.uuid} (NVIDIA GeForce RTX 3090, slot 0000:04:00.0) is gone" in status("a"))
    assert placement(9000)["cards"] == [V100.uuid] and placement(9002)["cards"] == [SECOND.uuid]
    assert play("site").status == 0 and "llm-a.service" not in invocations()
    assert "slot 0000:04:00.0) is gone" in doctor()


def test_after_a_cold_boot_they_wait_for_uvm(doctor, host, boot, eventually, invocations, status, all_up):
    host.check_output("sudo touch /etc/simulated-gpus/no-uvm")
    boot()
    eventually(lambda: "/dev/nvidia-uvm: No such file" in status("old"))
    assert not invocations() and not host.process.filter(comm="engine")
    assert "/dev/nvidia-uvm: No such file" in doctor()
    host.check_output("sudo rm /etc/simulated-gpus/no-uvm")
    all_up()


def test_a_stranger_is_named_waited_for_and_left_alone(doctor, host, play, eventually, status, all_up):
    assert play("site").status == 0
    grab = "from simulation.engine import *; hold(visible_cards()[0], 20 * GIB); time.sleep(3600)"
    with host.sudo():
        host.check_output("systemctl stop llm-a")
        host.check_output("systemd-run --unit=training --working-directory=/opt/simulation python3 -Bc %s", grab)
        eventually(lambda: host.run(f"ls {HOLDS}/$(systemctl show training -P MainPID)_*").rc == 0)
        host.check_output("systemctl start --no-block llm-a")
    pid = host.check_output("systemctl show training -P MainPID")
    eventually(lambda: f"python3 (pid {pid}, training.service) holds 20.0 GiB" in status("a"))
    eventually(lambda: host.check_output("systemctl show llm-a -P NRestarts") != "0")
    assert host.service("training").is_running
    assert f"(pid {pid}, training.service) holds" in doctor()
    host.check_output("sudo systemctl stop training")
    all_up()
