"""A bundle that the first release made, with real engines, on a host with no network."""

import shutil

import pytest
from testlab import hosts, release

HOST, LAB = "dgx", "mixed"
SMOL = {"name": "smol", "model": "HuggingFaceTB/SmolLM2-135M-Instruct", "gpus": "cpu", "port": 8100}
# The first release fails on a mirror that describes one commit of `main` and holds another.
SMOL["revision"] = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
ON_A_CARD = {"name": "m", "model": "/srv/models/Qwen3-0.6B", "gpus": [1], "state": "stopped"}


@pytest.fixture(scope="module")
def served(play, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    hosts.check(HOST, "sudo sh -c 'ip route del default && rm /etc/resolv.conf'")
    variables = {"llm_models": [SMOL, ON_A_CARD], "llm_bundle": str(folder)}
    assert play("bundle", tree=release.checkout(release.FIRST_RELEASE), llm_bundle_weights=True, **variables).changed
    yield lambda playbook="site", **more: play(
        playbook, **{**variables, "llm_mirrors": {"hub": "http://127.0.0.1:9"}, **more}
    )
    shutil.rmtree(folder)


def test_it_installs_and_serves_and_the_plan_says_what_it_lacks(served):
    run = served()
    assert run.changed and "Verify vLLM 0.34.0" in run.output and "Compile test kernels" in run.output
    assert "model smol: The bundle lacks" in run.output and run.model("smol")["variant"] == "cpu"
    question = '{"messages": [{"role": "user", "content": "What is the capital of France?"}], "temperature": 0}'
    assert "Paris" in hosts.check(HOST, f"curl -fsS --json '{question}' localhost:8100/v1/chat/completions")
    assert served().changed == 0
    assert (
        "The bundle lacks the CUDA 13.0 toolkit"
        in served("plan", llm_models=[{**ON_A_CARD, "state": "started"}]).output
    )


def test_once_it_is_made_anew_the_toolkit_comes_from_it(served):
    assert served("bundle", llm_models=[ON_A_CARD], llm_mirrors={}).changed
    run = served(llm_models=[ON_A_CARD])
    assert run.changed and "Install the CUDA 13.0 toolkit" in run.output and "Compile test kernels" in run.output
