"""What is said about a driver that is out of order, or will be after a reboot."""

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._gpu import diagnosis, modules


@pytest.mark.parametrize(
    ("driver", "words"),
    [
        ({"state": "mismatch", "library_version": "580.2", "on_disk": "580.2"}, "mismatch. Reboot."),
        ({"state": "mismatch", "library_version": "580.2", "on_disk": None}, "mismatch. Reboot."),
        ({"state": "mismatch", "library_version": "580.2", "on_disk": "580.1"}, "A reboot will not help"),
        ({"state": "not_loaded", "on_disk": ""}, "kernel 6.8 has no module"),
        ({"state": "not_loaded", "open_modules": True}, "The open kernel module does not drive card 0. Install R580"),
        ({"state": "not_loaded", "version": None, "library_version": "590.1"}, "nvidia-headless-580-server"),
    ],
)
def test_the_drivers_fault_is_told_apart(driver, words):
    known = {"version": "580.1", "library_version": "580.1", "error": None, "next_kernel": "6.8"}
    assert words in diagnosis.fault({**known, **driver}, ["card 0"], "Ubuntu 24.04")


@pytest.mark.parametrize("system", ["Ubuntu 24.04", "Debian GNU/Linux 13", "Rocky Linux 9.6"])
def test_a_dropped_card_gets_the_playbook_and_no_other_systems_packages(system):
    advice = diagnosis.dropped({"version": "590.1"}, ["card 0"], system)
    assert "playbook `driver`" in advice and ("nvidia-kernel-dkms" in advice) == ("Debian" in system)


def test_a_newer_kernel_without_the_module_is_seen_before_the_reboot(tmp_path, monkeypatch):
    (tmp_path / "lib/modules/99.10.0/kernel").mkdir(parents=True)
    (tmp_path / "lib/modules/99.9.0/kernel").mkdir(parents=True)
    (tmp_path / "modinfo").symlink_to("/bin/false")
    monkeypatch.setenv("PATH", str(tmp_path))
    driver = {"version": "580.1", "library_version": "580.1", **modules.describe(tmp_path, healthy=True)}
    assert "will be gone: kernel 99.10.0 has no module" in diagnosis.warnings(driver, [], "Debian")[0]
