"""What release 0.2.0 was the first to store still opens: the lab's assignment, usage, and the driver's record."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._contract.records import read_load_record, write_load_record
from ansible_collections.gpulab.llm.plugins.module_utils._contract.state_file import read_state, write_state
from ansible_collections.gpulab.llm.plugins.module_utils._contract.usage import Usage, summed
from ansible_collections.gpulab.llm.plugins.module_utils._driver import install
from ansible_collections.gpulab.llm.plugins.module_utils._driver.manager import Failed
from labs import Hosts
from planning import ROOT, UNITS
from simulation.hardware import RTX3090, V100
from testlab.release import lost

RELEASE = ROOT / "tests/released/de3ff43"
HOST = json.loads((RELEASE / "host.json").read_text())
ASSIGNMENT = json.loads((RELEASE / "assignment.json").read_text())


@pytest.mark.parametrize("name", ASSIGNMENT["hosts"])
def test_each_copy_of_the_assignment_opens_whole(name):
    text = ASSIGNMENT["hosts"][name]["found"]["state"]
    assert json.loads(text)["lab"]["models"].keys() == {"chat", "nap"}
    assert lost(json.loads(text), json.loads(write_state(read_state(text))), values=True) == []


@pytest.mark.parametrize("silent", ["", "a", "b"])
def test_the_labs_models_stay_where_the_assignment_has_them(silent):
    lab = Hosts(a=[RTX3090], b=[RTX3090, RTX3090], c=[V100, RTX3090])
    for name, host in json.loads(json.dumps(ASSIGNMENT["hosts"])).items():
        lab[name].found.update(host["found"])
        lab[name].keys, lab[name].processes = host["keys"], host["processes"]
    lab.silent = set(silent)
    assert lab.plan(ASSIGNMENT["models"]).where == ASSIGNMENT["where"]


@pytest.mark.parametrize("by", ["user", "model", "day"])
def test_a_month_of_usage_gives_the_same_sums(tmp_path, by):
    for path, text in HOST["files"].items():
        if path.endswith(".tsv"):
            (tmp_path / Path(path).name).write_text(text)
    rows = json.loads(HOST["gpulab"][f"usage --by {by} --json"])["rows"]
    assert sum(row["requests"] for row in rows) == 31 * 6
    assert lost(rows, summed(Usage(tmp_path).rows(), [by]), values=True) == []


def test_the_record_of_loads_opens_whole(tmp_path):
    text = HOST["files"]["/var/lib/gpulab/models/llm-sleepy/loads.json"]
    (tmp_path / "loads.json").write_text(text)
    write_load_record(tmp_path, record := read_load_record(tmp_path))
    assert record.loads and lost(json.loads(text), json.loads((tmp_path / "loads.json").read_text()), values=True) == []


def test_a_change_of_driver_that_was_cut_short_can_still_be_undone(fake_host, monkeypatch):
    fake_host.write(f"{UNITS}llm-chat.service", HOST["files"][f"{UNITS}llm-chat.service"])
    monkeypatch.setattr(install, "_RECORD", Path(shutil.copy(RELEASE / "driver.json", fake_host.root)))
    monkeypatch.setattr(install, "_OLD", fake_host.path("/old"))
    monkeypatch.setattr(install, "write_files", written := mock.Mock())
    monkeypatch.setattr(install, "_build_modules", mock.Mock())
    manager = mock.Mock(installed=lambda: {"nvidia-kernel-dkms": "580"}, install=mock.Mock(side_effect=Failed("no")))
    transaction = SimpleNamespace(installs={"nvidia-kernel-dkms": "580"}, removes=[])
    with pytest.raises(Failed, match="The old driver is back"):
        install.carry_out(
            mock.Mock(transaction=transaction, files={}, is_upgrade=False), manager, None, has_nvswitch=False
        )
    assert manager.restore.call_args.args[:2] == ({"nvidia-kernel-dkms": "535.261.03-1"}, ["nvidia-driver-cuda"])
    assert written.call_args.args == ({"/etc/apt/preferences.d/gpulab-nvidia": None},)
    assert "llm-chat.service" in fake_host.commands[-1] and "start" in fake_host.commands[-1]
