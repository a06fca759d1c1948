"""`make test-gpu` from its kit, on a host with a toolkit and no network. The whole build has a test of its own."""

import subprocess

from testlab import hosts
from tiny_cuda_tree import TREE

HOST, LAB = "kit", "busy"
SPEC = {"name": "m", "model": "/srv/models/Llama-8B-Q4_K_M.gguf", "gpus": [0], "state": "stopped"}


def test_it_builds_with_the_kit_alone_and_reports_that_the_cards_are_not_real(play):
    subprocess.run(["make", "gpu-kit"], cwd=hosts.ROOT, check=True)
    assert (hosts.ROOT / "build/gpu-kit.tar.gz").stat().st_size < 64 * 2**20
    hosts.commit(HOST, "/home/admin/tree", "v1", TREE)
    variant = {"name": "cuda13", "source": {"git": "/home/admin/tree", "ref": "v1"}}
    assert play(llm_models=[SPEC], llm_engines=[variant]).changed  # which leaves a toolkit
    parts = ["collections", "plugins", "roles", "tests/gpu", "build/gpu-kit.tar.gz"]
    hosts.unpack(HOST, hosts.archive("-C", hosts.ROOT, *parts), "/srv/checkout")
    toolkit = hosts.check(HOST, "ls -d /opt/gpulab/installs/compilers-cuda13-*").strip()
    hosts.check(
        HOST, f"sudo sh -c 'ip route del default && rm /usr/bin/python3 {toolkit}/bin/cmake {toolkit}/bin/ninja'"
    )
    hosts.check(HOST, f"sudo ln -s {toolkit}/bin/gcc {toolkit}/bin/g++ /usr/local/bin")
    run = f"CUDA_HOME={toolkit} GPU_WORK=$HOME/work SHAPES=tiny LLAMA_CPP=$HOME/tree sh /srv/checkout/tests/gpu/run.sh"
    assert hosts.ssh(HOST, run).returncode == 1
    report = hosts.check(HOST, "cat work/report.txt")
    assert "release 13.1" in report and "Built and checked in" in report and "ModuleNotFoundError" not in report
    assert report.endswith("the build, and a model under the launcher; models in their units; the memory of tiny\n")
    assert "This part needs root" in report
