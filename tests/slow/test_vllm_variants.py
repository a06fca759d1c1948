"""The pinned vLLM releases, and a tiny package of the fork's shape, through the real install and build paths."""

from pathlib import PurePosixPath

import parsers
import pytest
from testlab import hosts, repositories

HOST, LAB = "variants", "mixed"
# Verification imports no model, and these break first when a lock pairs a release with the wrong transformers.
FAMILIES = ("llama", "qwen3_5", "qwen3_vl", "gemma3_mm", "mistral3", "llava", "granite", "gpt_oss", "deepseek_v2")
SMALL = {"name": "m", "model": "/srv/models/Qwen3-0.6B"}


@pytest.mark.parametrize(("variant", "card"), [("stock", 1), ("stock-cu12", 1), ("stock-sm70", 0)])
def test_a_pinned_release_is_verified_and_its_parser_accepts_our_command_lines(play, variant, card):
    run = play(llm_models=[{**SMALL, "variant": variant, "gpus": [card], "state": "stopped"}])
    assert run.changed and "Verify vLLM" in run.output
    install = PurePosixPath(run.model("m")["argv"][0]).parents[1]
    parsers.check_vllm(HOST, str(install))
    modules = [f"vllm.model_executor.models.{name}" for name in FAMILIES] + ["bitsandbytes"] * (variant != "stock")
    stub = "$(ls /opt/gpulab/installs/inspect-*/targets/*/lib/stubs/libcuda.so)"
    hosts.check(HOST, f"LD_PRELOAD={stub} {install}/bin/python -c 'import {', '.join(modules)}'")


def test_the_stock_release_is_rejected_for_a_v100(play):
    variant = {"name": "stock", "architectures": ["7.0"], "cuda": "12.9"}
    run = play(llm_models=[{**SMALL, "variant": "stock", "gpus": [0]}], llm_engines=[variant])
    assert run.status != 0 and "this vLLM holds no code for compute capability 7.0" in run.output


def test_a_fork_is_built_for_volta_and_one_without_its_kernel_never_reaches_a_unit(play):
    hosts.check(HOST, "sudo sh -c 'rm -rf /opt/gpulab/installs/vllm-* /opt/gpulab/cache/uv'")  # a build wants much room
    hosts.check(HOST, "sudo install -d -o admin /srv/github")
    hosts.commit(HOST, "/srv/github/nvidia/cutlass.git", "v4.4.2", {"cutlass.h": ""})
    hosts.commit(HOST, "/home/admin/fork", "good", repositories.tiny_fork())
    hosts.commit(HOST, "/home/admin/fork", "bad", {"architectures": "7.5 8.0"})

    def serve(source, **more):
        return play(llm_models=[{**SMALL, "gpus": [0], **more}], llm_engines=[{"name": "sm70", "source": source}])

    def invocation():
        return hosts.check(HOST, "systemctl is-active llm-m && systemctl show llm-m --property=InvocationID")

    good = serve({"git": "/home/admin/fork", "ref": "good"})
    assert good.changed
    assert hosts.check(HOST, f"PATH={good.model('m')['env']['PATH']}; nvcc --version && ninja --version").count("12.8")
    running = invocation()

    gcc, old_driver = PurePosixPath(good.model("m")["argv"][0]).with_name("gcc"), "/usr/lib/libcuda.so.1"
    hosts.check(HOST, f"sudo {gcc} -shared -xc /dev/null -o {old_driver}")
    refused = serve({"git": "/home/admin/fork", "ref": "good"}, args="--seed 1")
    hosts.check(HOST, f"sudo rm {old_driver}")
    assert refused.status != 0 and "driver is too old for vllm._sm70_sampler_C" in refused.output

    bad = serve({"git": "/home/admin/fork", "ref": "bad"})
    assert bad.status != 0 and "vllm._C is not whole: undefined symbol: _Z17awq_moe_gemm_sm70" in bad.output
    assert invocation() == running

    wheel = "/srv/tiny_fork-1.0-cp312-cp312-linux_x86_64.whl"
    packages = PurePosixPath(good.model("m")["argv"][0]).parents[1] / "lib/python3.12/site-packages"
    checksum = hosts.check(
        HOST, f"cd {packages} && sudo python3 -m zipfile -c {wheel} vllm tiny_fork-* && sha256sum {wheel}"
    )
    assert "does not match its pinned checksum" in serve({"url": f"file://{wheel}", "sha256": "0" * 64}).output
    assert serve({"url": f"file://{wheel}", "sha256": checksum[:64]}).changed and invocation() != running
