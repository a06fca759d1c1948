"""A lab that is only described: its hosts do not answer, and its models are on a hub."""

import json
import subprocess

import pytest
from planning import ROOT
from simulation import models
from simulation.hub import FakeHub

HOSTS = {
    "whole": {"llm_assume_gpus": ["2xV100-32GB"], "llm_assume_ram": "64GiB"},
    "partly": {"llm_assume_gpus": ["3090"]},
}


@pytest.fixture
def play(tmp_path):
    ssh = tmp_path / "ssh"
    ssh.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\nexit 255\n')
    ssh.chmod(0o755)

    def run(playbook, *options):
        shared = {
            "ansible_ssh_executable": str(ssh),
            "llm_mirrors": {"hub": hub.url},
            "llm_lab_models": [{"name": "chat", "model": "org/model", "replicas": 2, "context": 4096}],
        }
        (tmp_path / "lab.json").write_text(json.dumps({"all": {"hosts": HOSTS, "vars": shared}}))
        argv = ["ansible-playbook", "-i", tmp_path / "lab.json", f"playbooks/{playbook}.yml", *options]
        done = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    with FakeHub({"org/model": models.files_of("Qwen3-8B")}) as hub:
        yield run


def test_only_a_host_that_is_not_wholly_assumed_is_called_and_its_silence_does_no_harm(play, tmp_path):
    printed = play("plan", "-e", f"llm_plan_dir={tmp_path}")
    plans = {name: json.loads((tmp_path / f"{name}.json").read_text()) for name in HOSTS}
    assert [[model["variant"] for model in plan["models"]] for plan in plans.values()] == [["sm70"], ["stock"]]
    called = (tmp_path / "calls").read_text().split()
    assert "partly" in called and "whole" not in called and "[partly] It does not answer" in printed


def test_a_bundle_is_for_what_the_labs_list_gives_each_host(play, tmp_path):
    printed = play("bundle", "--check", "-e", f"llm_bundle={tmp_path}/bundle")
    assert all(f"[{name}] Weights from the hub are left out" in printed for name in HOSTS)
    assert "variant sm70" in printed and "variant stock" in printed and not (tmp_path / "bundle").exists()
