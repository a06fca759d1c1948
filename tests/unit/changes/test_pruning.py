"""Which installs are deleted, and which never are."""

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._contract.state import State
from ansible_collections.gpulab.llm.plugins.plugin_utils._changes.difference import Changes
from ansible_collections.gpulab.llm.plugins.plugin_utils._changes.pruning import add_pruning
from planning import UNITS, Lab
from simulation.hardware import RTX3090, cards

A = {"name": "a", "model": "/srv/models/Qwen3-8B", "gpus": [0]}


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


def test_nothing_is_pruned_under_another_runs_job(lab):
    lab.apply([A])
    lab.found["made"].append("/opt/gpulab/builds/wheel-1-0123456789ab")
    for runs in (True, False):
        lab.found["old_jobs"] = {"/var/lib/gpulab/jobs/0123456789ab": runs}
        assert bool(lab.plan([A]).changes.prune) != runs


def test_a_folder_without_a_name_of_ours_stays_and_a_marker_goes_first(lab):
    lab.apply([A])
    ours, theirs = "/opt/gpulab/installs/old-0123456789ab", "/opt/gpulab/installs/my-own-build"
    lab.found["made"] += [ours, theirs]
    assert [path for path in lab.plan([A]).changes.prune if "/installs/" in path] == [f"{ours}/gpulab.json", ours]


@pytest.mark.parametrize("started", [[], ["a"]])
def test_the_install_for_a_rollback_stays_until_the_new_unit_has_answered(lab, started):
    lab.apply([A])
    host, changes = lab.plan([A]).plan.host, Changes(remove=[f"{UNITS}llm-a.service"])
    good = host.state.models["a"]
    add_pruning(changes, [], State(pending={"a": good}), started, lab.settings, host)
    assert (good.installs[0] in changes.prune) == bool(started)
