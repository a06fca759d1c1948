"""What the plan decides after a change has failed, or the driver has changed. The scenario `day_two` runs it."""

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._gpu import diagnosis, modules
from planning import Lab
from simulation.hardware import RTX3090, V100, cards

A = {"name": "a", "model": "/srv/models/Qwen3-8B", "gpus": [0]}
B = {**A, "name": "b", "gpus": [1]}


@pytest.fixture
def lab():
    return Lab(cards(RTX3090, RTX3090))


def release(number):
    return [{"name": "stock", "source": {"pip": f"vllm==0.{number}.0"}}]


def installed(lab):
    return sorted(path.split("-")[1] for path in lab.found["made"] if "/vllm-" in path)


def test_a_failed_upgrade_never_displaces_the_last_good_install(lab):
    lab.apply([A], llm_engines=release(1))
    good = lab.found["units"]["llm-a.service"]["text"]
    for number in (2, 3):
        lab.apply([A], llm_engines=release(number), failing="a")
        assert lab.found["units"]["llm-a.service"]["text"] == good
    lab.apply([A], llm_engines=release(4))
    assert installed(lab) == ["0.1.0", "0.4.0"] and not lab.plan([A], llm_engines=release(4)).changes.summary
    lab.apply([])
    assert installed(lab) == ["0.4.0"]


def test_a_new_model_in_the_way_of_a_rollback_is_taken_off_and_another_stays(lab):
    lab.apply([A])
    rollback = lab.apply([{**A, "gpus": [1]}, {**A, "name": "c"}], failing="a").rollback
    assert rollback.start == ["llm-a.service"] and "llm-c.service" not in lab.found["units"]
    assert lab.apply([{**A, "args": "--seed 1"}, B], failing="a").rollback.stop == ["llm-a.service"]


def test_a_model_that_is_to_have_a_key_does_not_come_back_without(lab):
    lab.apply([A])
    assert not lab.apply([A], llm_api_key="k", failing="a").rollback.start


@pytest.mark.parametrize(("change", "variables"), [({"listen": "::1"}, {}), ({}, {"llm_allow_from": "10.0.0.1"})])
def test_a_model_does_not_come_back_more_open(lab, change, variables):
    lab.apply([{**A, "listen": "0.0.0.0"}], llm_api_key="k")
    assert not lab.apply(
        [{**A, "listen": "0.0.0.0", **change}], llm_api_key="k", failing="a", **variables
    ).rollback.start


def test_a_model_that_was_stopped_does_not_go_back_to_a_place_that_is_taken(lab):
    lab.apply([A])
    lab.apply([{**A, "state": "stopped"}, {**A, "name": "c"}])
    assert not lab.apply([{**A, "gpus": [1]}, {**A, "name": "c"}], failing="a").rollback.stop


def test_nothing_is_pruned_under_another_runs_job(lab):
    lab.apply([A])
    lab.found["made"].append("/opt/gpulab/builds/wheel-1-0123456789ab")
    for runs in (True, False):
        lab.found["old_jobs"] = {"/var/lib/gpulab/jobs/0123456789ab": runs}
        assert bool(lab.plan([A]).changes.prune) != runs


def test_a_unit_that_is_rolled_back_still_has_its_key(lab):
    lab.apply([A], llm_api_key="k")
    assert lab.apply([A], failing="a").rollback.start and lab.keys


def test_a_start_of_ten_minutes_is_within_every_limit():
    model = Lab(cards(V100, V100)).plan({"model": "/srv/models/granite-4.1-8b-4bit", "gpus": [0, 1]})["m"]
    limit = int(model["env"]["VLLM_ENGINE_READY_TIMEOUT_S"])
    assert limit >= 1800 and f"--timeout={limit}" in model["unit"] and f"TimeoutStartSec={limit + 60}" in model["unit"]


def test_a_power_limit_outside_the_cards_range_is_refused(lab):
    assert "100 to 350 W" in lab.plan([A], llm_power_limits=[{"gpus": "3090", "watts": "400 W"}]).refusal("cards")


def test_a_power_limit_stays_with_its_card(lab):
    limits = [{"gpus": [0], "watts": 280}]
    lab.apply([A], llm_power_limits=limits)
    lab.cards = [card._replace(bus=3 + n) for n, card in enumerate(reversed(lab.cards))]
    assert not lab.plan([A], llm_power_limits=limits).changes.summary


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


def test_a_newer_kernel_without_the_module_is_seen_before_the_reboot(tmp_path, monkeypatch):
    (tmp_path / "lib/modules/99.10.0/kernel").mkdir(parents=True)
    (tmp_path / "lib/modules/99.9.0/kernel").mkdir(parents=True)
    (tmp_path / "modinfo").symlink_to("/bin/false")
    monkeypatch.setenv("PATH", str(tmp_path))
    driver = {"version": "580.1", "library_version": "580.1", **modules.describe(tmp_path, healthy=True)}
    assert "will be gone: kernel 99.10.0 has no module" in diagnosis.warnings(driver, [], "Debian")[0]
