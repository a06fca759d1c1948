"""`make test-gpu` rarely meets a card, so its scripts are tried here, against stubs."""

import re
import runpy
import subprocess
import sys

import pytest
from planning import ROOT
from simulation.hardware import LABS, MIB, R580

HOST = LABS["mixed"]
# Card n has the UUID that hardware.py gives it. Without bus order, the V100 comes last.
CUDA = """
#include <stdlib.h>
#include <string.h>
static int chosen[8], count;
int cuInit(unsigned flags) {
  int by_bus = !strcmp(getenv("CUDA_DEVICE_ORDER"), "PCI_BUS_ID") && !getenv("IGNORE_ORDER");
  for (char *c = getenv("CUDA_VISIBLE_DEVICES"); *c && *c != '-'; c++)
    if (*c != ',') chosen[count++] = (*c - '0' + !by_bus) % 3;
  return 0;
}
int cuDeviceGetCount(int *to) { *to = count; return 0; }
int cuDeviceGet(int *to, int ordinal) { *to = chosen[ordinal]; return 0; }
int cuDeviceGetUuid(char *to, int card) {
  memcpy(to, "\\0\\0\\0\\0\\x11\\x11\\x22\\x22\\x33\\x33\\xab\\xcd\\xef\\x01\\x23\\x45", 16);
  to[3] = card;
  return 0;
}
"""


def with_cuda(tmp_path, simulated):
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"], input=CUDA.encode(), check=True
    )
    rows = [
        (n, c.uuid, c.kind.name, c.kind.capability, f"00000000:{c.bus:02X}:00.0", R580, c.kind.total_mib, c.total >> 20)
        for n, c in enumerate(HOST)
    ]
    (tmp_path / "nvidia-smi").write_text(
        "#!/bin/sh\n" + "".join(f"echo '{', '.join(map(str, row))}'\n" for row in rows)
    )
    (tmp_path / "nvidia-smi").chmod(0o755)
    environment = {**simulated(HOST), "PATH": f"{tmp_path}:/usr/bin:/bin", "PYTHONDONTWRITEBYTECODE": "1"}
    return {**environment, "LD_LIBRARY_PATH": f"{tmp_path}:{environment['LD_LIBRARY_PATH']}"}


@pytest.mark.parametrize(("fault", "verdict"), [({}, "\nOK"), ({"IGNORE_ORDER": "1"}, "FAILED (failures=1)")])
def test_it_tells_right_cards_from_wrong_ones(tmp_path, simulated, fault, verdict):
    environment = {**with_cuda(tmp_path, simulated), **fault}
    argv = [ROOT / "build/python3.8/bin/python", ROOT / "tests/gpu/real_cards.py"]
    assert verdict in subprocess.run(argv, env=environment, capture_output=True, text=True).stderr


# The real llama-server, on the CPU. It tells the NVML stub that it holds memory on the card that it was given.
SERVER = """#!{python}
import os, pathlib, sys
argv, uuids, size = sys.argv[1:], {uuids}, {size}
if "--device" in argv:
    del argv[argv.index("--device") : argv.index("--device") + 2]
    card = int(os.environ["CUDA_VISIBLE_DEVICES"])
    {fault}
    pathlib.Path(os.environ["SIMULATED_GPUS"], "holds", f"{{os.getpid()}}_{{uuids[card]}}").write_text(str(size))
os.execv("{real}", ["{real}", "--threads", "1", *argv])
"""


def on_a_card(folder, fault):
    server, real, uuids = folder / "llama-server", ROOT / "build/llama.cpp/bin/llama-server", [c.uuid for c in HOST]
    server.write_text(SERVER.format(python=sys.executable, uuids=uuids, size=500 * MIB, fault=fault, real=real))
    server.chmod(0o755)
    return server


def test_a_second_run_does_only_what_is_left_and_reports_all(tmp_path, simulated):
    inputs = {"GPU_WORK": tmp_path / "work", "LLAMA_CPP": on_a_card(tmp_path, ""), "SHAPES": "tiny"}
    environment = {**with_cuda(tmp_path, simulated), **inputs}

    def run(**more):
        done = subprocess.run([sys.executable, ROOT / "tests/gpu/report.py"], env={**environment, **more})
        return done.returncode, (tmp_path / "work/report.txt").read_text()

    status, report = run(IGNORE_ORDER="1")
    assert status == 1 and report.endswith("===== FAILED: the facts and the pin; models in their units\n")
    assert re.search("This part needs (root|the kit)", report)
    inputs["LLAMA_CPP"].unlink()
    status, report = run()
    assert status == 1 and report.endswith("===== FAILED: models in their units\n")
    assert re.search(r"claim +ready +peak.*\ntiny context=1024 concurrency=2 +\d+ +500 +500", report)


@pytest.mark.parametrize(
    ("fault", "inputs", "verdict"),
    [
        ("", {}, "\nOK"),
        ("card -= 1", {}, "not on exactly its planned cards"),
        ("size *= 4", {}, "takes more than the plan claims"),
        ("del os.environ['LLAMA_API_KEY']", {}, "does not check its API key"),
        ("", {"EXPECT": "Paris"}, "lacks 'Paris'"),
        ("", {"LLAMA_CPP": ""}, "Set LLAMA_CPP to"),
        ("", {"GGUF": ""}, "Set GGUF to"),
    ],
)
def test_it_tells_a_sound_llama_cpp_from_a_faulty_one(tmp_path, simulated, fault, inputs, verdict):
    models, server = runpy.run_path(str(ROOT / "tests/gpu/random_models.py")), on_a_card(tmp_path, fault)
    models["write"](tmp_path / "m.gguf", models["SHAPES"]["tiny"]._replace(context=512))
    environment = {
        **simulated(HOST), "PATH": "/usr/bin:/bin", "PYTHONDONTWRITEBYTECODE": "1", "GPU_WORK": tmp_path / "work",
        "LLAMA_CPP": server, "GGUF": tmp_path / "m.gguf", "EXPECT": "w", "SHAPES": "tiny", **inputs,
    }  # fmt: skip
    sound = not (fault or inputs)
    argv = [sys.executable, ROOT / "tests/gpu/real_llama_cpp.py", *([] if sound else ["-k", "real_model"])]
    done = subprocess.run(argv, env=environment, capture_output=True, text=True)
    assert verdict in done.stderr and (done.returncode == 0) == sound, done.stderr
