"""The whole sm_86 build with the real nvcc 13, from the trimmed source that `make gpu-kit` packs."""

import subprocess
from pathlib import PurePosixPath

import pytest
from testlab import hosts

HOST, LAB, RESUMES = "cuda13_whole", "busy", True
SPEC = {"name": "g", "model": "/srv/models/Llama-8B-Q4_K_M.gguf", "gpus": [0], "state": "stopped"}


@pytest.fixture(scope="module")
def server(play):
    subprocess.run(["make", "gpu-kit"], cwd=hosts.ROOT, check=True)
    if hosts.ssh(HOST, "test -e /srv/llama.tar").returncode:  # another archive would be another build
        hosts.unpack(HOST, hosts.archive("-C", hosts.ROOT / "build/gpu-kit", "llama.cpp"), "/srv")
        hosts.check(HOST, "sudo tar -cf /srv/llama.tar -C /srv llama.cpp")
    source = {"url": "file:///srv/llama.tar", "sha256": hosts.check(HOST, "sha256sum /srv/llama.tar")[:64]}
    run = play(llm_models=[SPEC], llm_engines=[{"name": "cuda13", "source": source}])
    assert run.status == 0 and run.model("g")["variant"] == "cuda13", run.output
    return PurePosixPath(run.model("g")["argv"][0])


def test_it_holds_code_for_its_card_and_no_other(server):
    dump = f"/opt/gpulab/installs/compilers-cuda13-*/bin/cuobjdump --list-elf {server.parent}/libggml-cuda.so"
    lines = hosts.check(HOST, dump).splitlines()
    assert len(lines) > 100 and all(".sm_86." in line for line in lines)


def test_the_layers_that_it_leaves_on_the_cpu_get_its_vector_instructions(play, server):
    smol = {"name": "smol", "model": "HuggingFaceTB/SmolLM2-135M-Instruct", "variant": "built", "args": "--verbosity 4"}
    variant = {"name": "built", "based_on": "cuda13", "architectures": ["cpu"], "source": {"path": str(server)}}
    assert play(llm_models=[{**smol, "verify": {"expect": "Paris"}}], llm_engines=[variant]).changed
    used = hosts.check(HOST, "sudo journalctl --unit llm-smol | grep system_info")
    has = hosts.check(HOST, "grep -m1 ^flags /proc/cpuinfo").split()
    for flag, name in {"avx2": "AVX2", "fma": "FMA", "avx512bw": "AVX512", "avx_vnni": "AVX_VNNI"}.items():
        assert (f"{name} = 1" in used) == (flag in has)
