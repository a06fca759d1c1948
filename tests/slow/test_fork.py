"""A tiny package with the traits of the sm70 fork, through the real toolkit, build, bundle and verification."""

import json
import re
import shutil
from pathlib import PurePosixPath

import pytest
from testlab import hosts, repositories

SMALL = {"name": "m", "model": "/srv/models/Qwen3-0.6B", "gpus": [0]}
FORK = {"name": "sm70", "source": {"git": "https://github.com/lab/fork.git", "ref": "v1.0"}}
OTHER = {**FORK, "extra_packages": ["attention"], "build_args": ["-DGREETING=hello", "-DSTOP_ONCE=ON"]}
NO_INSTALLS = "sudo sh -c 'rm -rf /opt/gpulab/installs/vllm-* /opt/gpulab/installs/wheel-* /opt/gpulab/cache/uv'"


@pytest.fixture(scope="module")
def connected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("connected")
    repositories.github_with_tiny_fork(folder / "github")
    yield folder
    shutil.rmtree(folder)


def install_of(run):
    return PurePosixPath(run.model("m")["argv"][0]).parents[1]


def packages(name, run):
    return hosts.check(name, f"ls {install_of(run)}/lib/python3.12/site-packages | grep dist-info").split()


def with_mirror(name, connected):
    hosts.unpack(name, hosts.archive("-C", connected / "github", "."), "/srv/github")


@pytest.mark.parametrize("suite", ["bookworm", "trixie"])
def test_it_builds_and_loads_from_a_bundle_and_from_its_source(new_host, connected, suite):
    name, bundle = f"fork_{suite}", connected / "bundle"
    play, variables = new_host(name, "volta", suite), {"llm_models": [SMALL], "llm_engines": [FORK]}
    hosts.check(name, "sudo sh -c 'ip route del default && mv /etc/resolv.conf /etc/resolv.old'")
    made = play("bundle", llm_bundle=str(bundle), llm_mirrors={"github": (connected / "github").as_uri()}, **variables)
    assert made.status == 0 and "is left out" not in made.output, made.output
    clones = [clone["git"] for listing in bundle.glob("clones/*") for clone in json.loads(listing.read_text())]
    assert clones == ["https://github.com/nvidia/cutlass.git", "https://github.com/lab/attention.git"]
    offline = play(llm_bundle=str(bundle), **variables)
    assert offline.changed and "Build vLLM v1.0 for sm_70" in offline.output and "test kernels" in offline.output
    assert hosts.check(name, "systemctl is-active llm-m") and play(llm_bundle=str(bundle), **variables).changed == 0
    installed = packages(name, offline)
    assert "transformers-5.15.1.dist-info" in installed and "nvidia_cuda_nvcc_cu12" in " ".join(installed)

    hosts.check(name, "sudo sh -c 'ip route add default via 10.0.2.2 && mv /etc/resolv.old /etc/resolv.conf'")
    hosts.check(name, NO_INSTALLS)
    with_mirror(name, connected)
    online = play(**variables)
    assert online.changed and "Build vLLM v1.0 for sm_70" in online.output and packages(name, online) == installed
    environment = " ".join(f"{key}={online.model('m')['env'][key]}" for key in ("PATH", "LD_PRELOAD"))
    assert "12.8" in hosts.check(name, f"{environment} sh -c \"python -c 'import torch, vllm._C' && nvcc --version\"")


def test_another_fork_gets_its_packages_and_a_faulty_one_never_reaches_a_unit(new_host, connected):
    name = "fork_other"
    play, fork = new_host(name, "volta"), connected / "github/lab/fork.git"
    repositories.commit(fork, "bad", {"architectures": "7.5 8.0"})
    with_mirror(name, connected)

    def serve(variant, **more):
        return play(llm_models=[{**SMALL, **more}], llm_engines=[variant])

    def invocation():
        return hosts.check(name, "systemctl is-active llm-m && systemctl show llm-m --property=InvocationID")

    stopped = serve(OTHER)
    assert re.search("failed at .*CMake Error.*It stops after its clones", stopped.output), stopped.output
    assert not hosts.check(name, "sudo find /opt/gpulab/builds -name libtorch_cuda.so")  # it is not fetched twice
    good = serve(OTHER)
    assert good.changed
    install, running = install_of(good), invocation()
    site = install / "lib/python3.12/site-packages"
    assert "hello" in hosts.check(name, f"cat {site}/vllm/greeting.py")

    paths = re.search(
        r"R(?:UN)?PATH.*\[(.*)\]", hosts.check(name, f"{install}/bin/*-readelf -d {site}/vllm/libinstalled.so")
    )
    assert all(paths[1].split(":"))

    for pattern in ("vllm/*/_vllm_fa2_C", "flash_attn_v100/paged_kv_utils", "flash_qla/sm70/gdn"):
        library = hosts.check(name, f"ls {site}/{pattern}*.so").strip()
        damage = f"{install}/bin/gcc -shared -xc /dev/null -o" if "gdn" in pattern else "touch"
        hosts.check(name, f"sudo mv {library} /root/library && sudo {damage} {library}")
        verdict = "holds no code" if "gdn" in pattern else "is not whole"
        assert f"{pattern.rpartition('/')[2]} {verdict}" in serve(OTHER, args="--seed 1").output
        hosts.check(name, f"sudo mv /root/library {library}")

    extension = hosts.check(name, f"ls {site}/tiny_attention_cuda*.so").strip()
    hosts.check(name, f"sudo mv {extension} /root/extension && sudo touch {extension}")
    assert "tiny_attention_cuda is not whole" in serve(OTHER, args="--seed 1").output
    hosts.check(name, f"sudo mv /root/extension {extension}")

    driver = "/usr/lib/x86_64-linux-gnu/libcuda.so.1"
    hosts.check(name, f"sudo {install}/bin/gcc -shared -xc /dev/null -o {driver}")
    assert "driver is too old for vllm._sm70_sampler_C" in serve(OTHER, args="--seed 1").output
    hosts.check(name, f"sudo cp /opt/cuda-stub/libcuda.so {driver}")

    bad = serve({**FORK, "source": {**FORK["source"], "ref": "bad"}})
    assert bad.status != 0 and "vllm._C is not whole: undefined symbol: _Z17awq_moe_gemm_sm70" in bad.output
    assert invocation() == running

    wheel = hosts.check(
        name, f"sudo cp $(grep -o '/opt/.*whl' {site}/tiny_fork-*/direct_url.json) /srv && ls /srv/*.whl"
    ).strip()
    source = {"url": f"file://{wheel}", "sha256": hosts.check(name, f"sha256sum {wheel}")[:64]}
    assert "does not match its pinned checksum" in serve({**FORK, "source": {**source, "sha256": "0" * 64}}).output
    assert serve({**FORK, "source": source}).changed and invocation() != running
