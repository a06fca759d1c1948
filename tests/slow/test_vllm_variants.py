"""The pinned vLLM releases, through the real install and verification."""

import re
import shlex
from pathlib import PurePosixPath

import parsers
import pytest
from testlab import hosts

HOST, LAB = "variants", "mixed"
# Verification imports no model, and these break first when a lock pairs a release with the wrong transformers.
FAMILIES = ("llama", "qwen3_5", "qwen3_vl", "gemma3_mm", "mistral3", "llava", "granite", "gpt_oss", "deepseek_v2")
SMALL = {"name": "m", "model": "/srv/models/Qwen3-0.6B", "state": "stopped"}
CARDS = "/etc/simulated-gpus/cards"


def install_of(run):
    return PurePosixPath(run.model("m")["argv"][0]).parents[1]


@pytest.mark.parametrize("variant", ["stock", "stock-cu12"], scope="class")
class TestOnNewerCards:
    def test_it_is_verified_and_its_parser_accepts_our_command_lines(self, play, variant):
        run = play(llm_models=[{**SMALL, "variant": variant, "gpus": [1]}])
        assert run.changed and "Verify vLLM" in run.output and "for sm_86" in run.output
        parsers.check_vllm(HOST, str(install_of(run)))
        modules = [f"vllm.model_executor.models.{name}" for name in FAMILIES] + ["bitsandbytes"] * (variant != "stock")
        hosts.check(HOST, f"{install_of(run)}/bin/python -c 'import {', '.join(modules)}'")

    @pytest.mark.parametrize("capability", ["8.6", "9.0", "12.0"])
    def test_each_compiler_makes_code_for_the_card(self, play, variant, capability):
        """The model's own sandbox gives the check a home that outlasts it."""
        home, code = f"/srv/made/{variant}-{capability}", "sm_" + capability.replace(".", "")
        hosts.check(HOST, f"sudo install -d -m 777 {home} && sudo sed -i.old 's/ 8.6 / {capability} /' {CARDS}")
        keys = {"variant": variant, "gpus": [1], "systemd": {"ReadWritePaths": home, "Environment": f"HOME={home}"}}
        try:
            run = play(llm_models=[{**SMALL, **keys}])
            assert run.changed and play(llm_models=[{**SMALL, **keys, "args": "--seed 1"}]).output.count("kernels") == 0
        finally:
            hosts.check(HOST, f"sudo mv {CARDS}.old {CARDS}")
        made = ["double.cubin", "twice.so", "check.so", *["kernel.cubin"] * (variant == "stock")]
        for name in made:
            dump = f"{run.model('m')['env']['CUDA_HOME']}/bin/cuobjdump --list-elf"
            assert re.search(
                rf"\b{code}[af]?\b", hosts.check(HOST, f"sudo find {home} -name {name} -exec {dump} {{}} +")
            )

    def test_without_a_toolkit_that_fits_no_unit_changes(self, play, variant):
        spec = {**SMALL, "variant": variant, "gpus": [1]}
        home = play(llm_models=[spec]).model("m")["env"]["CUDA_HOME"]
        unit = hosts.check(HOST, "systemctl cat llm-m")
        for keys in ({"systemd": {"InaccessiblePaths": f"{home}/bin"}}, {"env": {"CUDA_HOME": "/usr"}}):
            run = play(llm_models=[{**spec, **keys}])
            assert run.status != 0 and "nvcc cannot make a kernel for compute capability 8.6" in run.output
            assert hosts.check(HOST, "systemctl cat llm-m") == unit
        assert not hosts.check(HOST, "sudo find /run/systemd/system /var/cache/gpulab -name 'gpulab-check-*' || true")


def test_the_last_release_for_volta_is_verified(play):
    run = play(llm_models=[{**SMALL, "variant": "stock-sm70", "gpus": [0]}])
    assert run.changed and "Verify vLLM 0.19.1" in run.output and "for sm_70" in run.output


def test_gpt_oss_has_its_vocabulary_with_no_network(play):
    config = '{"architectures": ["GptOssForCausalLM"], "model_type": "gpt_oss"}'
    merge = f"import json; p = '/srv/oss/config.json'; c = json.load(open(p)) | {config}; json.dump(c, open(p, 'w'))"
    hosts.check(HOST, f"sudo cp -r --sparse=always {SMALL['model']} /srv/oss && sudo python3 -c {shlex.quote(merge)}")
    run = play(llm_models=[{**SMALL, "model": "/srv/oss", "variant": "stock-cu12", "gpus": [1]}])
    assert run.changed
    load = "from vllm.entrypoints.openai.parser.harmony_utils import get_encoding; print(get_encoding().encode('a b'))"
    assert "[" in hosts.check(HOST, f"sudo unshare --net {install_of(run)}/bin/python -c {shlex.quote(load)}")


def test_the_stock_release_is_rejected_for_a_v100(play):
    variant = {"name": "stock", "architectures": ["7.0"], "cuda": "12.9"}
    run = play(llm_models=[{**SMALL, "variant": "stock", "gpus": [0], "state": "started"}], llm_engines=[variant])
    assert run.status != 0 and "this vLLM holds no code for compute capability 7.0" in run.output
