"""Lab `offline` with real engines: the last sm_70 release, and a fork that is built there, all from a bundle."""

import subprocess

import pytest
from planning import example
from testlab import hosts, repositories

HOST, LAB = "dgx", "offline"


@pytest.fixture(scope="module")
def offline(play, tmp_path_factory):
    folder = tmp_path_factory.mktemp("connected")
    repositories.commit(folder / "nvidia/cutlass.git", "v4.4.2", {"cutlass.h": ""})
    repositories.commit(folder / "lab/fork.git", "v1.0", repositories.tiny_fork())
    hosts.check(HOST, "sudo sh -c 'ip route del default && rm /etc/resolv.conf'")

    def bundle_and_serve(**variables):
        variables |= {"llm_bundle": str(folder / "bundle")}
        assert play(playbook="bundle", llm_mirrors={"github": folder.as_uri()}, **variables).changed
        run = play(**variables)
        assert run.changed and play(**variables).changed == 0
        return run

    yield bundle_and_serve
    subprocess.run(["rm", "-rf", folder], check=True)


def test_the_release_for_float32_is_installed_and_verified(offline):
    run = offline(llm_models=[{**example("offline")["llm_models"][0], "state": "stopped"}])
    assert run.model("gemma")["variant"] == "stock-sm70" and "Verify vLLM 0.19.1" in run.output


def test_a_fork_is_built_with_what_its_build_clones(offline):
    variant = {"name": "sm70", "source": {"git": "https://github.com/lab/fork.git", "ref": "v1.0"}}
    run = offline(llm_models=[{"name": "m", "model": "/srv/models/Qwen3-0.6B", "gpus": [0]}], llm_engines=[variant])
    assert "Build vLLM v1.0 for sm_70" in run.output and hosts.check(HOST, "systemctl is-active llm-m")
