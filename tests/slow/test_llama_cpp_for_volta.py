"""The whole sm_70 build with the real nvcc 12, from the second source."""

import json
import shlex
from pathlib import PurePosixPath

import parsers
import pytest
from testlab import hosts

HOST, LAB, RESUMES = "cuda", "volta", True
ON_VOLTA = {"name": "g", "model": "/srv/models/Llama-8B-Q4_K_M.gguf", "state": "stopped"}


@pytest.fixture(scope="module")
def server(play):
    run = play(llm_models=[ON_VOLTA])
    assert run.status == 0, run.output
    assert play(llm_models=[ON_VOLTA]).changed == 0
    return PurePosixPath(run.model("g")["argv"][0])


def test_it_holds_code_for_volta_and_no_other_card(server):
    listing = hosts.check(
        HOST, f"/opt/gpulab/installs/compilers-*/bin/cuobjdump --list-elf {server.parent}/libggml-cuda.so"
    )
    assert len(listing.splitlines()) > 100 and all(".sm_70." in line for line in listing.splitlines())


def test_its_parser_accepts_our_command_lines(server):
    variants = [{"name": "cpu", "based_on": "cuda12", "architectures": ["cpu"]}]
    parsers.check_llama_cpp(
        lambda argv: hosts.ssh(HOST, shlex.join([str(server), *argv])).returncode, llm_engines=variants
    )


def test_it_answers_on_the_cpu_and_never_falls_back_to_it(play, server):
    smol = {"name": "smol", "model": "HuggingFaceTB/SmolLM2-135M-Instruct", "engine": "llama_cpp", "port": 8100}
    variant = {"name": "built", "based_on": "cuda12", "architectures": ["cpu"], "source": {"path": str(server)}}
    assert play(llm_models=[{**smol, "variant": "built"}], llm_engines=[variant]).changed
    body = json.dumps(
        {
            "messages": [{"role": "user", "content": "What is the capital of France?"}],
            "max_tokens": 16,
            "temperature": 0,
        }
    )
    assert "Paris" in hosts.check(HOST, f"curl -fsS --json {shlex.quote(body)} localhost:8100/v1/chat/completions")
    assert "invalid device: CUDA0" in play(llm_models=[smol]).output  # the cards are simulated, so CUDA finds none
