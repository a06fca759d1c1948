"""Which installs are deleted, and which never are."""

import pytest
from planning import Lab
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
