"""`make test-gpu`: real llama.cpp on this host's cards, as the survey, the planner and the launcher would have it.

Needs a driver, Python 3.11 or later, and the inputs that docs/testing.md lists. It needs no network, systemd, root or
pytest. The launcher gets the unit's command line and environment, but not its account, sandbox or device filter.
"""

# ruff: noqa: E402
import contextlib
import functools
import getpass
import http.client
import io
import json
import os
import random
import re
import secrets
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import unittest
import zipfile
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "collections")]
sys.path += map(str, ROOT.glob("build/dev/lib/*/site-packages"))

import pynvml
import random_models
from ansible_collections.gpulab.llm.plugins.module_utils._contract.paths import START_RECORD
from ansible_collections.gpulab.llm.plugins.module_utils._survey.survey import survey
from ansible_collections.gpulab.llm.plugins.plugin_utils._changes.runtime import runtime_archive
from ansible_collections.gpulab.llm.plugins.plugin_utils._planner.steps import plan_host
from ansible_collections.gpulab.llm.plugins.plugin_utils._planner.survey_request import key_file, survey_request
from ansible_collections.gpulab.llm.plugins.plugin_utils._report.table import render

MIB = 2**20
WORK = Path(os.environ.get("GPU_WORK") or ROOT / "build/gpu").resolve()
RUNTIME = WORK / "runtime/current"
KEY = secrets.token_hex(16)
# All that passes from here to the launcher: where the driver is, and its stand-in's cards.
INHERITED = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "SIMULATED_GPUS") if name in os.environ}
# By the shape of the model, the settings with which it is measured. It has one slot unless they say otherwise.
CASES = {
    "tiny": [{"context": 1024, "concurrency": 2}],
    "llama-3b-f16": [{"context": 8192}],
    "llama-8b": [
        {"context": 4096},
        {"context": 32768},
        {"context": 4096, "concurrency": 8},
        {"context": 65536, "kv_cache_dtype": "q8_0"},
        {"context": 8192, "concurrency": 4, "kv_cache_dtype": "q8_0"},
        {"context": 8192, "args": "--ubatch-size 2048"},
        {"context": 16384, "args": "--flash-attn off"},
        {"context": 12288, "args": "--flash-attn off --ubatch-size 1024"},
        {"context": 8192, "concurrency": 2, "args": "--flash-attn off --cache-type-k q8_0"},
        {"context": 2048, "args": "--n-gpu-layers 25"},
    ],
    "gemma3-12b": [{"context": 8192, "concurrency": 2}],
    "qwen3.6-27b": [{"context": 32768}, {"context": 4096, "concurrency": 4, "kv_cache_dtype": "q8_0"}],
    "qwen3-30b-a3b": [{"context": 16384}, {"context": 2048, "args": "--n-cpu-moe 12"}],
}
figures = []


def given(name, meaning):
    path = os.environ.get(name, "")
    assert os.path.exists(path), f"Set {name} to {meaning}. See docs/testing.md."
    return Path(path).resolve()


def llama_cpp():
    return given("LLAMA_CPP", "a source tree of llama.cpp, or a llama-server that is built for these cards")


def setUpModule():
    llama_cpp()
    shutil.rmtree(RUNTIME, ignore_errors=True)
    zipfile.ZipFile(io.BytesIO(runtime_archive())).extractall(RUNTIME)
    pynvml.nvmlInit()


def tearDownModule():
    print("\nIn MiB. The peak is the process's, by NVML. The fall is that of the card's free memory.")
    for row in [("model and settings", "claim", "ready", "peak", "fall", "spare"), *figures]:
        print("{:72} {:>6} {:>6} {:>6} {:>6} {:>6}".format(*row), flush=True)


def this_host(settings):
    """The real survey, as of a host that has systemd and serves nothing yet. Our account reads the weights."""
    found = survey({**survey_request(settings), "user": getpass.getuser()}, {}, pynvml)
    machine = {**found["machine"], "systemd": found["machine"]["systemd"] or 252, "python": "python3"}
    return {**found, "machine": machine, "state": "", "units": {}, "missing_packages": []}


def not_needed(*_):
    raise AssertionError("a local file needs no hub and no bundle")


def planned(spec):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    variables = {
        "llm_models": [{"name": "m", "port": port, **spec}],
        "llm_prefix": str(WORK),
        "llm_weights_dir": str(WORK / "weights"),
        "llm_api_key": KEY,
    }
    if llama_cpp().is_file():
        variables["llm_engines"] = [
            {"name": name, "source": {"path": str(llama_cpp())}} for name in ("cuda12", "cuda13")
        ]
    _, plan = plan_host("here", variables, this_host, lambda _: not_needed, not_needed, "", applying=False)
    assert not plan.errors, render("here", plan)
    assert not plan.models[0].placement.layout.on_cpu, "this test needs a card"
    return plan


@functools.cache
def build(steps, compilers, build_folder, folder):
    """The job's own steps, with this host's compilers and source in place of those that it would download."""
    nvcc = shutil.which("nvcc")
    toolkit = os.environ.get("CUDA_HOME") or (nvcc and str(Path(nvcc).resolve().parents[1]))
    assert toolkit, "To build llama.cpp, set CUDA_HOME to a CUDA toolkit."
    places = {
        f"{compilers}/bin/python": sys.executable,
        f"{compilers}/bin/x86_64-conda-linux-gnu-": "",
        f"{compilers}/lib": f"{toolkit}/targets/x86_64-linux/lib",
        compilers: toolkit,
        f"{build_folder}/source": str(llama_cpp()),
    }
    ours, began = re.compile("|".join(map(re.escape, places))), time.monotonic()
    os.makedirs(folder, exist_ok=True)
    print(f"\nBuilding llama.cpp. The log is {WORK}/build.log", flush=True)
    with open(WORK / "build.log", "w") as log:
        for step in steps:
            argv = [ours.sub(lambda found: places[found[0]], word) for word in step]
            if subprocess.call(argv, stdout=log, stderr=log):
                return (WORK / "build.log").read_text(errors="replace")[-3000:] or f"{argv} failed"
    print(f"Built and checked in {time.monotonic() - began:.0f} s", flush=True)
    return None


def install(model):
    if job := model.install.job:
        steps = tuple(tuple(step.argv) for step in job.steps if step.title != "source")
        failure = build(steps, job.runs_from[0].folder, job.build_folder, job.folder)
        assert not failure, failure


def complaint_about(argv):
    (WORK / "commands.json").write_text(json.dumps({"m": argv}))
    check = [sys.executable, "-I", RUNTIME, "script", "check_flags", "llama_cpp", WORK / "commands.json"]
    done = subprocess.run(check, env=INHERITED, capture_output=True, text=True)
    return done.returncode and done.stderr


def cards():
    """By UUID, the free bytes and those of each process. Straight from NVML, and not through our facts."""
    found = {}
    for index in range(pynvml.nvmlDeviceGetCount()):
        with contextlib.suppress(pynvml.NVMLError_GpuIsLost, pynvml.NVMLError_NoPermission):
            card = pynvml.nvmlDeviceGetHandleByIndex(index)
            saved = {p.pid: p.usedGpuMemory or 0 for p in pynvml.nvmlDeviceGetComputeRunningProcesses(card)}
            found[pynvml.nvmlDeviceGetUUID(card)] = (
                pynvml.nvmlDeviceGetMemoryInfo(card, pynvml.nvmlMemory_v2).free,
                saved,
            )
    return found


def children(parent):
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if f"\nPPid:\t{parent}\n" in status.read_text(errors="replace"):
                yield int(status.parent.name)


class Served:
    """A model under its launcher."""

    def __init__(self, model, label, leaving):
        self.model, self.label, self.before = model, label, cards()
        self.folder = Path(leaving.enter_context(tempfile.TemporaryDirectory(dir=WORK)))
        (self.folder / "api_key").write_text(key_file(KEY))
        argv = shlex.split(re.search(r"^ExecStart=(.*)", model.unit.replace("\\\n", ""), re.MULTILINE)[1])
        assert argv[argv.index("--") + 1 :] == model.argv, "Use paths without $ or %."
        argv[0] = sys.executable  # the machine may have no Python of its own
        folders = dict.fromkeys(("HOME", "CREDENTIALS_DIRECTORY", "STATE_DIRECTORY"), str(self.folder))
        log = WORK / f"{re.sub(r'[^A-Za-z0-9.]+', '-', label)}.log"
        with open(log, "w") as output:
            self.launcher = subprocess.Popen(
                argv, env={**INHERITED, **model.env, **folders}, stdout=output, stderr=output
            )
        leaving.callback(self.stop)
        while not (self.folder / START_RECORD).exists():  # the launcher has its own limit
            assert self.launcher.poll() is None, log.read_text(errors="replace")[-3000:]
            time.sleep(0.05)
        self.record = json.loads((self.folder / START_RECORD).read_text())
        (self.pid,) = children(self.launcher.pid)

    def stop(self):
        self.launcher.terminate()
        return self.launcher.wait(30)

    def post(self, path, body, key=KEY):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.model.launch.port, timeout=1800)) as to:
            to.request("POST", path, json.dumps(body), {"Authorization": f"Bearer {key}"} if key else {})
            reply = to.getresponse()
            return reply.status, json.load(reply)

    def used_memory(self):
        return {uuid: saved[self.pid] for uuid, (_, saved) in cards().items() if self.pid in saved}

    def fill(self, slot):
        """All of one slot's context, but for a short answer."""
        prompt = random.Random(slot).choices(range(300, 1000), k=self.model.placement.fit.context - 16)
        status, reply = self.post("/completion", {"prompt": prompt, "n_predict": 8, "ignore_eos": True})
        assert status == 200 and (reply["tokens_evaluated"], reply["tokens_predicted"]) == (len(prompt), 8), status

    def peaks(self):
        """By card, the most that the engine holds while all its slots are filled at once."""
        slots, ready, samples = self.model.placement.layout.concurrency, self.used_memory(), []
        with ThreadPoolExecutor(slots) as pool:
            requests = [pool.submit(self.fill, slot) for slot in range(slots)]
            while wait(requests, timeout=0.05).not_done:
                samples.append(cards())
        samples.append(cards())
        peaks = {uuid: max(sample[uuid][1].get(self.pid, 0) for sample in samples) for uuid in self.before}
        for uuid, claim in self.model.saved.placement.claims.items():
            fall = self.before[uuid][0] - min(sample[uuid][0] for sample in samples)
            sizes = (claim, ready.get(uuid, 0), peaks[uuid], fall, claim - peaks[uuid])
            figures.append((self.label, *(round(size / MIB) for size in sizes)))
            print(figures[-1], flush=True)
        for request in requests:
            request.result()
        return {uuid: peak for uuid, peak in peaks.items() if peak}


class RealLlamaCpp(unittest.TestCase):
    def check_memory(self, served):
        claims, peaks = served.model.saved.placement.claims, served.peaks()
        self.assertEqual(set(peaks), set(claims), "the engine is not on exactly its planned cards")
        for uuid, claim in claims.items():
            self.assertLessEqual(peaks[uuid], claim, "the engine takes more than the plan claims")

    def test_a_real_model_is_served_as_planned(self):
        if "GGUF" in os.environ:
            path, expect = given("GGUF", "a small model that writes text"), "Paris"
        else:  # all the words of this one begin so
            path, expect = WORK / "random.gguf", "w"
            random_models.write(path, random_models.SHAPES["tiny"]._replace(context=512))
        prompt = os.environ.get("PROMPT") or "The capital of France is"
        expect = os.environ.get("EXPECT") or expect
        plan = planned({"model": str(path), "verify": {"prompt": prompt, "expect": expect}})
        print(f"\n{render('here', plan).partition('  To do:')[0]}", flush=True)
        model = plan.models[0]
        install(model)
        self.assertFalse(complaint_about(model.argv))
        self.assertIn("--no-such-flag", complaint_about([*model.argv, "--no-such-flag"]) or "")
        with contextlib.ExitStack() as leaving:
            served = Served(model, path.name, leaving)
            question = {"prompt": prompt, "max_tokens": 16, "temperature": 0}
            for key in (None, "wrong"):
                self.assertEqual(served.post("/v1/completions", question, key)[0], 401, "the key is not enforced")
            answer = served.post("/v1/completions", question)[1]["choices"][0]["text"]
            print(f"{prompt!r} goes on with {answer!r}. The start's record: {served.record}", flush=True)
            self.assertIn(expect.casefold(), answer.casefold())
            self.check_memory(served)
            self.assertEqual(set(served.record["memory"]), set(model.saved.placement.claims))
            self.assertEqual((served.stop(), served.used_memory()), (0, {}), "it does not end cleanly")

    def test_the_claims_hold_with_full_contexts(self):
        for name in os.environ.get("SHAPES", "").replace(",", " ").split() or CASES:
            self.assertIn(name, list(CASES), "SHAPES names an unknown shape")
            with tempfile.TemporaryDirectory() as folder:
                random_models.write(f"{folder}/{name}.gguf", random_models.SHAPES[name])
                for case in CASES[name]:
                    label = " ".join([name, *(v if key == "args" else f"{key}={v}" for key, v in case.items())])
                    with self.subTest(label), contextlib.ExitStack() as leaving:
                        # The launcher refuses an answer that repeats one token, as random weights tend to.
                        args = f"{case.get('args', '')} --presence-penalty 1000 --ignore-eos --verbosity 4"
                        entry = {"concurrency": 1, **case, "model": f"{folder}/{name}.gguf", "args": args}
                        model = planned(entry).models[0]
                        install(model)
                        self.check_memory(Served(model, label, leaving))


if __name__ == "__main__":
    unittest.main(verbosity=2)
