"""Watching a unit start."""

import os

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._apply import starts
from fake_host import STOPPED


def test_a_start_is_not_judged_by_an_earlier_one(fake_host):
    unit = "llm-a.service"
    fake_host.write("/run/gpulab/models/llm-a/failures", "3 The engine died of signal 9.")
    fake_host.log(unit, "gpulab: failed: The old error.", ago=5)
    began = starts.begin([unit])
    assert not fake_host.path("/run/gpulab/models/llm-a/failures").exists()
    fake_host.units[unit] = {**STOPPED, "Job": "7", "StatusText": "Waiting to start: a pause of 20 s"}
    assert starts.watch([unit], began, 0)[unit] == {"state": "starting", "text": ""}
    fake_host.units[unit] = {**STOPPED, "Result": "success"}
    assert "old error" not in starts.watch([unit], began, 0)[unit]["text"]


def test_a_load_leaves_the_run_folders_open_to_the_units_whatever_roots_umask(fake_host):
    umask = os.umask(0o077)
    try:
        starts.begin_load("llm-a.service")
    finally:
        os.umask(umask)
    assert fake_host.path("/run/gpulab/models").stat().st_mode & 0o777 == 0o755


def test_a_socket_is_ready_though_it_has_no_status_text(fake_host):
    fake_host.units["gpulab-agent.socket"] = {"ActiveState": "active", "SubState": "listening"}
    assert starts.watch(["gpulab-agent.socket"], 0, 0)["gpulab-agent.socket"]["state"] == "ready"


@pytest.mark.parametrize(
    ("said", "state"), [("Loading the model", "starting"), ("Serving a", "ready"), ("Its card is lent.", "lent")]
)
def test_a_unit_that_was_up_through_a_loan_is_ready_only_once_it_serves(fake_host, said, state):
    fake_host.units["llm-a.service"] = {"ActiveState": "active", "SubState": "running", "StatusText": said}
    assert starts.watch(["llm-a.service"], 0, 0)["llm-a.service"]["state"] == state
