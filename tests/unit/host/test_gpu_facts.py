"""The real nvidia-ml-py over the NVML stub, and /proc and /sys from a folder."""

import json
import os
import re
import subprocess
import sys

import pytest
from planning import ROOT
from simulation.hardware import GIB, H100, MIB, R580, RTX3090, V100, cards

GATHER = """
import json, pathlib, sys, pynvml
from ansible_collections.gpulab.llm.plugins.module_utils._gpu.facts import gather
print(json.dumps(gather(pynvml, pathlib.Path(sys.argv[1]))))
"""
FUNCTIONS = re.findall(r"^nvmlReturn_t (nvml(?!Init)\w+)", (ROOT / "molecule/simulation/nvml_stub.c").read_text(), re.M)


@pytest.fixture
def facts(tmp_path, simulated):
    def gather(host=None, files=None, **options):
        for name, text in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        environment = {"PYTHONPATH": str(ROOT / "collections"), **({} if host is None else simulated(host, **options))}
        return json.loads(subprocess.check_output([sys.executable, "-B", "-c", GATHER, tmp_path], env=environment))

    return gather


def on_bus(address):
    return {f"sys/bus/pci/devices/{address}/vendor": "0x10de\n", f"sys/bus/pci/devices/{address}/class": "0x030200\n"}


def test_cards_and_who_holds_them(facts):
    host, pid = cards(V100, RTX3090), os.getpid()
    files = {
        f"holds/{pid}_{host[0].uuid}": str(GIB),
        f"proc/{pid}/comm": "python3\n",
        f"proc/{pid}/cgroup": "0::/system.slice/train.service\n",
        f"holds/1_{host[1].uuid}": "1",
        "proc/1/cgroup": f"0::/system.slice/docker-{'ab' * 32}.scope\n",
    }
    found = facts(host, files)
    assert found["driver"].items() >= {"state": "ok", "version": R580, "cuda": "13.0"}.items()
    assert found["cards"][0] == {
        "index": 0,
        "uuid": host[0].uuid,
        "name": "Tesla V100-SXM2-32GB",
        "pci_address": "0000:03:00.0",
        "minor": 1,
        "compute_capability": "7.0",
        "state": "ok",
        "memory": {"total": 32 * GIB, "reserved": 274 * MIB, "free": 31 * GIB - 274 * MIB},
        "processes": [{"pid": pid, "name": "python3", "unit": "train.service", "container": None, "memory": GIB}],
    }
    assert found["cards"][1]["processes"][0]["container"] == "ab" * 6


def test_links(facts):
    host = cards(RTX3090, RTX3090, RTX3090)
    links = facts([host[0]._replace(nvlink=1), host[1]._replace(socket=1), host[2]._replace(nvlink=1)])["links"]
    assert [(link["kind"], link["p2p"], link["pcie_path"]) for link in links] == [
        ("pcie", False, "system"), ("nvlink", True, "socket"), ("pcie", False, "system"),
    ]  # fmt: skip
    for unsupported in ("-", "nvmlDeviceGetNvLinkRemoteDeviceType"):
        assert {link["kind"] for link in facts(cards(*[V100] * 3, nvlink=-1), unsupported=unsupported)["links"]} == {
            "nvlink"
        }


def test_lost_cards_and_mig(facts):
    host = cards(H100, H100)
    found = facts([host[0]._replace(state="mig"), host[1]._replace(state="lost")], on_bus("0000:81:00.0"))["cards"]
    assert [(card["state"], card["pci_address"][5:7]) for card in found] == [
        ("mig", "03"),
        ("lost", "04"),
        ("lost", "81"),
    ]


@pytest.mark.parametrize(("code", "state"), [(9, "not_loaded"), (18, "mismatch"), (999, "broken")])
def test_driver_states(facts, code, state):
    files = {"proc/driver/nvidia/version": "NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.261.03  Sat Jun 14\n"}
    driver = facts(cards(V100), files, init_error=code)["driver"]
    assert (driver["state"], driver["version"]) == (state, "535.261.03")


@pytest.mark.parametrize("function", [*FUNCTIONS, ",".join(FUNCTIONS[4:])], ids=lambda name: name[:40])
def test_any_call_may_be_unsupported(facts, function):
    found = facts(cards(V100, V100, nvlink=1), unsupported=f"{function},")
    assert found["driver"]["state"] == "ok" and len(found["cards"]) == (0 if "GetCount" in function else 2)
