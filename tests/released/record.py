"""`make record COMMIT=...` writes down what a release stores and offers, in a folder named after it.

The release's own code and test helpers make the recordings, so this file follows the names of the latest release.
The tests in tests/unit/test_released*.py and the scenario `upgrade` hold today's code to them.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

HERE = Path(__file__).resolve().parent
MODELS = "/srv/models/"
SHA256 = "ab" * 32
ON_HOST = (
    "/var/lib/gpulab/*.json /var/lib/gpulab/models/*/*.json /opt/gpulab/installs/*/gpulab.json "
    "/etc/gpulab/gateway/*.json /etc/gpulab/gateway/table.js /etc/gpulab/keys/* /etc/systemd/system/llm*.* "
    "/etc/systemd/system/gpulab-*.* /var/log/gpulab-gateway/*"
)


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(data, indent=1) + "\n")


def labs():
    """By name: the simulated hardware, the host's variables, and an edit that fails and is rolled back."""
    from planning import example

    found = {
        name: (name, {**example(name), "llm_api_key": "k"}, None) for name in ("mixed", "busy", "volta", "offline")
    }
    small = {"name": "a", "model": MODELS + "Qwen3-0.6B"}
    models = [
        {**small, "gpus": [1], "verify": {"prompt": "2 + 2?", "expect": "4"}, "args": "--ssl-certfile /etc/lab.crt"},
        {"name": "b", "model": "org/repo", "gpus": "cpu"},
        {"name": "c", "model": MODELS + "Qwen3-8B", "gpus": [2], "hosts": ["lab", "other"], "listen": "0.0.0.0"},
        {"name": "org/d", "model": MODELS + "Llama-8B-Q4_K_M.gguf", "state": "stopped"},
        {"name": "e", "model": MODELS + "Qwen3-0.6B", "gpus": [1], "state": "on_demand", "idle_timeout": "5m"},
    ]
    variables = {
        "llm_models": models,
        "llm_api_key": "k",
        "llm_allow_from": ["10.0.0.0/8"],
        "llm_reserved_gpus": [0],
        "llm_power_limits": [{"gpus": [1], "watts": 280}],
    }
    return {**found, "everything": ("mixed", variables, {**models[0], "context": 2048})}


def variants():
    """By name: a card, the driver, glibc, and the host's variables."""
    vllm, gguf = {"name": "m", "model": MODELS + "Qwen3-0.6B"}, {"name": "m", "model": MODELS + "Llama-8B-Q4_K_M.gguf"}
    cards = {"stock": "RTX3090", "stock-cu12": "RTX3090", "sm70": "V100", "stock-sm70": "V100"}
    found = {name: (card, "2.39", {"llm_models": [{**vllm, "variant": name}]}) for name, card in cards.items()}
    found["sm70 from source"] = ("V100", "2.31", found["sm70"][2])
    for name, card in {"cpu": "P40", "cpu-native": "P40", "cuda12": "P40", "cuda13": "RTX3090"}.items():
        found[name] = (card, "2.39", {"llm_models": [{**gguf, "variant": name}]})
    sources = {
        "git": {"git": "https://example.org/fork.git", "ref": "v1"},
        "archive": {"url": "https://example.org/fork.tar.gz", "sha256": SHA256},
        "wheel": {"url": "https://example.org/fork-1-py3-none-any.whl", "sha256": SHA256},
        "pip": {"pip": "vllm==0.30.0"},
    }
    for name, model, kinds in (("stock", vllm, sources), ("cuda12", gguf, ("git", "archive"))):
        for kind in kinds:
            variables = {
                "llm_models": [{**model, "variant": name}],
                "llm_engines": [{"name": name, "source": sources[kind]}],
            }
            found[f"{name} from {kind}"] = ("RTX3090", "2.39", variables)
    return found


def record_plans(folder):
    from planning import Lab
    from simulation import hardware

    for name, (cards, variables, bad_edit) in labs().items():
        lab = Lab(hardware.LABS[cards], fabric_manager="active" if cards == "offline" else None)
        lab.hub["org/repo", "main"], lab.found["addresses"] = ("1" * 40, "Qwen3-0.6B"), {"10.0.0.1": "eno1"}
        plan = lab.apply(variables)
        states = [plan.changes.state["text"]]
        if bad_edit:
            edited = [bad_edit, *variables["llm_models"][1:]]
            states.append(lab.apply(variables, llm_models=edited, failing=[bad_edit["name"]]).changes.state["text"])
        host = {key: getattr(lab, key) for key in ("machine", "found", "keys", "processes")}
        recording = {"cards": cards, "variables": variables, "host": host, "states_mid_run": states, "plan": plan.json}
        write(folder / f"labs/{name}.json", recording)

    installs = {}
    for name, (card, glibc, variables) in variants().items():
        plan = Lab(hardware.cards(getattr(hardware, card)), glibc=glibc).plan(variables)
        assert plan.ok, plan.problems
        folders = [job.folder for job in plan.changes.jobs]
        keys = [download.key for download in plan.plan.downloads]
        installs[name] = {"card": card, "glibc": glibc, "variables": variables, "folders": folders, "bundle_keys": keys}
    write(folder / "installs.json", installs)


def record_bundle(folder):
    from ansible_collections.gpulab.llm.plugins.plugin_utils._bundle.bundle import Bundle
    from ansible_collections.gpulab.llm.plugins.plugin_utils._bundle.collecting import BundleCollector
    from ansible_collections.gpulab.llm.plugins.plugin_utils._config.settings import Settings
    from ansible_collections.gpulab.llm.plugins.plugin_utils._model.hub import Hub
    from ansible_collections.gpulab.llm.plugins.plugin_utils._types.downloads import Download
    from ansible_collections.gpulab.llm.plugins.plugin_utils._types.spec import HubId
    from simulation import models
    from simulation.hub import FakeHub

    shape = {**models.LLAMA_GGUF, "block_count": 1, "vocab_size": 8, "embedding_length": 64}
    files = {"x.gguf": models.gguf_file("llama", shape, 8192)}
    (folder / "bundle").mkdir(exist_ok=True)
    with FakeHub({"org/tiny": files}) as hub:
        commit, found = Hub(hub.url, None).describe(HubId("org/tiny", None), "main")
        how = {"repo": "org/tiny", "commit": commit, "files": found["files"], "revision": "main"}
        download = Download("the weights of org/tiny", "weights", {"model": "org/tiny", "commit": commit}, how)
        BundleCollector(Bundle(folder / "bundle", []), Settings(mirrors={"hub": hub.url}), print).collect(download)


def record_assignment(folder):
    from labs import Hosts, entry
    from simulation.hardware import RTX3090, V100

    models = [entry("chat", "Qwen3-8B", replicas=2, gpus="3090"), entry("nap", "Qwen3-0.6B", state="on_demand")]
    lab = Hosts(a=[RTX3090], b=[RTX3090, RTX3090], c=[V100, RTX3090])
    lab.apply([models[0], {**models[1], "among": "c"}])
    lab.silent = {"a"}  # so that its copy is an older one
    models[1]["among"] = "b"
    lab.apply(models)
    hosts = {
        name: {key: getattr(host, key) for key in ("machine", "found", "keys", "processes")}
        for name, host in lab.hosts.items()
    }
    write(folder / "assignment.json", {"models": models, "hosts": hosts, "where": lab.plan(models).where})


def record_driver(folder):
    """The record of a change of driver that was killed before its first step."""
    from ansible_collections.gpulab.llm.plugins.module_utils._driver import install

    manager = SimpleNamespace(installed=lambda: {"nvidia-kernel-dkms": "535.261.03-1", "bash": "5.2"})
    transaction = SimpleNamespace(installs={"nvidia-kernel-dkms": "580", "nvidia-driver-cuda": "580"}, removes=[])
    plan = SimpleNamespace(transaction=transaction, files={"/etc/apt/preferences.d/gpulab-nvidia": "Pin: 580"})
    with tempfile.TemporaryDirectory() as scratch:
        places = {"_RECORD": folder / "driver.json", "_OLD": Path(scratch)}
        killed = mock.Mock(side_effect=InterruptedError)
        patched = mock.patch.multiple(install, serving=lambda: ["llm-chat.service"], _write=killed, **places)
        with patched, contextlib.suppress(InterruptedError):
            install.carry_out(plan, manager, has_nvswitch=False)


def record_host(folder):
    from testlab import hosts, release, scenario

    name = "upgrade2"
    scenario.create(name, "bookworm", lab="mixed")
    try:
        release.set_up(folder.name)
        paths = hosts.check(name, f"sudo sh -c 'find {ON_HOST} -maxdepth 0 -type f'").split()
        files = {path: hosts.check(name, f"sudo cat {path}") for path in paths}
        commands = [f"usage --by {by} --json" for by in ("user", "model", "day")]
        printed = {command: hosts.check(name, f"sudo gpulab {command}") for command in commands}
        write(folder / "gateway.json", release.replies(name))
        hosts.check(name, "sudo systemctl stop llm-coder")  # so that doctor has something to say
        commands = ("status --json", "doctor --json", "command chat --json", "metrics")
        printed |= {command: hosts.ssh(name, f"sudo gpulab {command}").stdout for command in commands}
    finally:
        hosts.down(name)
    write(folder / "host.json", {"files": files, "gpulab": printed})


def main(commit, inside=False):
    if inside:
        for record in (record_plans, record_bundle, record_assignment, record_driver):
            record(HERE / commit)
        return
    from testlab import release

    tree = release.checkout(commit)
    paths = os.pathsep.join(str(tree / name) for name in ("collections", "molecule", "tests"))
    subprocess.run([sys.executable, __file__, commit, "inside"], env={**os.environ, "PYTHONPATH": paths}, check=True)
    record_host(HERE / commit)


if __name__ == "__main__":
    main(*sys.argv[1:])
