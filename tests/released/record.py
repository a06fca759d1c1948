"""`make record COMMIT=...` writes down what a release stores and offers, in a folder named after it.

The release's own code and test helpers make the recordings. tests/unit/test_released.py reads them with today's code.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
MODELS = "/srv/models/"
SHA256 = "ab" * 32
ON_HOST = (
    "/var/lib/gpulab/*.json /var/lib/gpulab/models/*/start.json /opt/gpulab/installs/*/gpulab.json "
    "/etc/gpulab/gateway/backends.json /etc/gpulab/keys/* /etc/systemd/system/llm*.* /etc/systemd/system/gpulab-*.*"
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
    for name, card in {"cpu": "P40", "cuda12": "P40", "cuda13": "RTX3090"}.items():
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
        states = [plan.changes.state.text]
        if bad_edit:
            edited = [bad_edit, *variables["llm_models"][1:]]
            states.append(lab.apply(variables, llm_models=edited, failing=[bad_edit["name"]]).changes.state.text)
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
    from ansible_collections.gpulab.llm.plugins.plugin_utils._changes.downloads import Download
    from ansible_collections.gpulab.llm.plugins.plugin_utils._models.hub import Hub
    from ansible_collections.gpulab.llm.plugins.plugin_utils._sharing.bundle import Bundle
    from ansible_collections.gpulab.llm.plugins.plugin_utils._sharing.collecting import Collector
    from ansible_collections.gpulab.llm.plugins.plugin_utils._wishes.settings import Settings
    from ansible_collections.gpulab.llm.plugins.plugin_utils._wishes.wish import HubId
    from simulation import models
    from simulation.hub import FakeHub

    shape = {**models.LLAMA_GGUF, "block_count": 1, "vocab_size": 8, "embedding_length": 64}
    files = {"x.gguf": models.gguf_file("llama", shape, 8192)}
    (folder / "bundle").mkdir(exist_ok=True)
    with FakeHub({"org/tiny": files}) as hub:
        commit, found = Hub(hub.url, None).describe(HubId("org/tiny", None), "main")
        how = {"repo": "org/tiny", "commit": commit, "files": found["files"], "revision": "main"}
        download = Download("the weights of org/tiny", "weights", {"model": "org/tiny", "commit": commit}, how)
        Collector(Bundle(folder / "bundle", []), Settings(mirrors={"hub": hub.url}), print).collect(download)


def record_host(folder, tree):
    from testlab import hosts, runs, scenario

    scenario.create("upgrade", "bookworm", lab="mixed")
    try:
        assert runs.run(hosts.ROOT / "molecule/upgrade/inventory", tree=tree).changed
        paths = hosts.check("upgrade", f"sudo sh -c 'find {ON_HOST} -maxdepth 0 -type f'").split()
        files = {path: hosts.check("upgrade", f"sudo cat {path}") for path in paths}
        hosts.check("upgrade", "sudo systemctl stop llm-coder")  # so that doctor has something to say
        commands = ("status --json", "doctor --json", "command chat --json", "metrics")
        printed = {command: hosts.ssh("upgrade", f"sudo gpulab {command}").stdout for command in commands}
    finally:
        hosts.down("upgrade")
    write(folder / "host.json", {"files": files, "gpulab": printed})


def main(commit, inside=False):
    if inside:
        record_plans(HERE / commit)
        record_bundle(HERE / commit)
        return
    from testlab import release

    tree = release.checkout(commit)
    paths = os.pathsep.join(str(tree / name) for name in ("collections", "molecule", "tests"))
    subprocess.run([sys.executable, __file__, commit, "inside"], env={**os.environ, "PYTHONPATH": paths}, check=True)
    record_host(HERE / commit, tree)


if __name__ == "__main__":
    main(*sys.argv[1:])
