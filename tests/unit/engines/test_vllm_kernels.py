"""What the vLLM variants need at run time."""

import re

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._survey.machine import toolkit_folders
from planning import Lab, bundle_holding
from simulation import models
from simulation.hardware import B200, GIB, H100, R535, R580, RTX3090, RTX4090, RTX5090, T4, V100, cards

M = "/srv/models/"
SMALL, HYBRID = {"model": M + "Qwen3-0.6B"}, {"model": M + "Qwen3.6-27B-AWQ"}
OSS, LATENT = {"model": M + "gpt-oss-20b"}, {"model": M + "DeepSeek-V2-Lite"}
R570, R575 = "570.133.20", "575.57.08"


def value(plan, flag):
    return plan.flag(flag) if flag in plan["m"]["argv"] else None


def said(plan):
    return " ".join(problem["message"] for problem in plan.problems)


def titles(plan):
    return [job.title for job in plan.changes.jobs]


@pytest.fixture
def without_toolkit(tmp_path):
    """Plans with a bundle that holds no more than one of the first release would."""

    def plan(lab, spec):
        wanted = lab.plan(spec).plan.downloads
        keys = [one.key for one in wanted if not one.what.get("name", "").startswith(("jit-", "harmony", "audio"))]
        return lab.plan(spec, llm_bundle=bundle_holding(tmp_path, keys))

    return plan


@pytest.mark.parametrize("kind", [RTX3090, RTX4090, H100, RTX5090])
@pytest.mark.parametrize(("variant", "cuda"), [("stock", "13.0"), ("stock-cu12", "12.9")])
def test_it_gets_a_toolkit_of_its_own_cuda_and_chooses_its_kernels(kind, variant, cuda):
    lab, spec = Lab(cards(kind)), {**SMALL, "variant": variant, "kv_cache_dtype": "fp8"}
    plan = lab.apply(spec)
    home = next(job for job in plan.changes.jobs if job.folder == plan["m"]["env"]["CUDA_HOME"])
    assert f"cuda-nvcc-tools-{cuda}." in home.runs_from[0].inputs["conda.txt"]
    assert f"install the CUDA {cuda} toolkit (up to 3.00 GiB)" in plan.changes.summary
    assert plan["m"]["env"]["PATH"].split(":")[1] == f"{home.folder}/bin"
    assert not said(plan) and not value(plan, "--attention-backend") and not lab.plan(spec).changes.summary


@pytest.mark.parametrize("kind", [T4, RTX3090])
def test_the_hosts_toolkit_is_never_taken_by_accident(kind):
    plan = Lab(cards(kind), toolkit_folders=["/usr/local/cuda-13.2/bin", "/usr/local/cuda-13.2/include"]).plan(SMALL)
    assert plan["m"]["env"]["CUDA_HOME"].startswith("/opt/gpulab/installs/")
    assert "InaccessiblePaths=-/usr/local/cuda-13.2/bin\n" in plan["m"]["unit"]
    assert any("toolkit" in title for title in titles(plan)) == (kind != T4)


def test_the_users_own_toolkit_wins_and_is_the_one_that_is_checked():
    plan = Lab(cards(H100), toolkit_folders=["/usr/local/cuda/bin"]).plan(
        {**HYBRID, "env": {"CUDA_HOME": "/usr/local/cuda"}}
    )
    assert plan["m"]["env"]["CUDA_HOME"] == "/usr/local/cuda" and ":/usr/local/cuda/bin:" in plan["m"]["env"]["PATH"]
    assert "Inaccessible" not in plan["m"]["unit"] and not any("toolkit" in title for title in titles(plan))
    check = "".join(plan.changes.jobs[-1].inputs.values())
    assert "CUDA_HOME=/usr/local/cuda\n" in check and "compile_kernels 9.0 --nvcc" in check


def test_a_toolkit_that_is_a_link_into_the_system_hides_nothing_of_the_system(tmp_path):
    for folder in ("usr/bin", "usr/include", "cuda-12.4/bin", "cuda-12.4/include", "cuda-11"):
        (tmp_path / folder).mkdir(parents=True)
    for link, target in {"cuda": "usr", "cuda-12": "cuda-12.4", "cuda-11/bin": "usr/bin"}.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert toolkit_folders(tmp_path) == [f"{tmp_path}/cuda-12.4/bin", f"{tmp_path}/cuda-12.4/include"]


def test_a_users_toolkit_is_not_checked_where_no_start_calls_it():
    plan = Lab(cards(V100)).plan({**SMALL, "variant": "stock-sm70", "env": {"CUDA_HOME": "/usr/local/cuda"}})
    check = "".join(plan.changes.jobs[-1].inputs.values())
    assert "compile_kernels" in check and "--nvcc" not in check


def test_the_check_can_write_the_caches_that_the_model_can():
    env = {"TRITON_CACHE_DIR": "/var/cache/gpulab/llm-m/triton", "TMPDIR": "/var/lib/scratch"}
    plan = Lab(cards(RTX3090)).plan({**SMALL, "env": env, "systemd": {"StateDirectory": "scratch"}})
    ((name, check),) = plan.changes.jobs[-1].inputs.items()
    assert f"TRITON_CACHE_DIR=/var/cache/gpulab/{name.removesuffix('.service')}/triton" in check
    assert "StateDirectory=scratch" in check


@pytest.mark.parametrize("own", [{}, {"start_timeout": 600}, {"start_timeout": 900}])
def test_experts_get_time_to_compile_unless_the_variant_sets_its_own(own):
    unit = Lab(cards(H100)).plan(OSS, llm_engines=[{"name": "stock", **own}])["m"]["unit"]
    assert (int(re.search(r"--timeout=(\d+)", unit)[1]) > 3600) == (not own)


def test_its_own_libraries_come_before_the_users_and_the_systems():
    env = Lab(cards(RTX3090)).plan({**SMALL, "env": {"LD_LIBRARY_PATH": "/opt/mine", "LD_PRELOAD": "/opt/m.so"}})["m"][
        "env"
    ]
    assert env["LD_LIBRARY_PATH"].endswith("/site-packages/nvidia/cu13/lib:/opt/mine")
    assert env["LD_PRELOAD"].endswith("/lib/libstdc++.so.6:/opt/m.so")


def test_the_users_own_program_gets_none_of_it():
    plan = Lab(cards(H100)).plan(OSS, llm_engines=[{"name": "stock", "source": {"path": "/opt/vllm"}}])
    assert not {"CUDA_HOME", "LD_PRELOAD"} & plan["m"]["env"].keys() and not plan.changes.jobs


@pytest.mark.parametrize(("driver", "backend"), [(R535, "TRITON_ATTN"), (R580, None)])
def test_flashinfer_is_kept_from_turing(driver, backend):
    assert value(Lab(cards(T4), driver).plan(SMALL), "--attention-backend") == backend


def test_the_users_own_backend_wins():
    plan = Lab(cards(T4), R535).plan({**SMALL, "args": "--attention-backend FLEX_ATTENTION"})
    assert plan.flag("--attention-backend") == "FLEX_ATTENTION"


def test_no_start_downloads_kernels_unless_the_user_names_a_place():
    plan = Lab(cards(B200)).plan(LATENT)
    assert (plan.flag("--attention-backend"), plan.flag("--moe-backend")) == ("TRITON_MLA", "triton")
    assert plan["m"]["env"]["FLASHINFER_CUBINS_REPOSITORY"].startswith("file:")
    for other in ({"variant": "stock-cu12"}, {"env": {"FLASHINFER_CUBIN_DIR": "/srv/cubins"}}):
        plan = Lab(cards(B200)).plan({**LATENT, **other})
        assert not value(plan, "--moe-backend") and "FLASHINFER_NO_DOWNLOAD" not in plan["m"]["env"]


def test_nor_does_a_family_whose_config_gives_experts_no_size():
    assert value(Lab(cards(B200)).plan(OSS), "--moe-backend") == "marlin"


@pytest.mark.parametrize(
    ("more", "added"),
    [
        ({}, False),
        ({"variant": "stock-cu12"}, True),
        ({"variant": "stock-cu12", "env": {"TIKTOKEN_ENCODINGS_BASE": "/v"}}, False),
    ],
)
def test_gpt_oss_has_its_vocabulary_without_a_network(more, added):
    job = Lab(cards(H100)).plan({**OSS, **more}).plan.models[0].install.job
    assert ("oss-harmony==" in job.inputs.get("harmony.pip.txt", "")) == added


def test_a_model_that_hears_gets_the_audio_packages():
    lab = Lab(cards(H100)).add_model("x", {**models.QWEN3_SMALL, "audio_config": {}}, 2 * GIB)
    assert "Install vLLM 0.34.0 with its audio packages" in titles(lab.plan({"model": M + "x"}))


@pytest.mark.parametrize(
    ("kind", "spec", "flag", "kernels"),
    [
        (RTX3090, SMALL, "--attention-backend", None),
        (RTX4090, {**SMALL, "kv_cache_dtype": "fp8"}, "--attention-backend", "TRITON_ATTN"),
        (RTX5090, {**SMALL, "kv_cache_dtype": "fp8"}, "--attention-backend", "TRITON_ATTN"),
        (H100, {**SMALL, "kv_cache_dtype": "fp8"}, "--attention-backend", None),
        (H100, {**SMALL, "kv_cache_dtype": "fp8_e5m2"}, "--attention-backend", "TRITON_ATTN"),
        (RTX5090, OSS, "--attention-backend", "TRITON_ATTN"),
        (B200, LATENT, "--attention-backend", "TRITON_MLA"),
        (H100, HYBRID, "--gdn-prefill-backend", "triton"),
    ],
)
def test_with_a_bundle_that_has_no_toolkit_triton_stands_in(without_toolkit, kind, spec, flag, kernels):
    plan = without_toolkit(Lab(cards(kind)), spec)
    assert plan.ok and value(plan, flag) == kernels and "lacks the CUDA 13.0 toolkit" in plan.warnings("host")
    assert "the CUDA 13.0 toolkit" in [download["title"] for download in plan.json["downloads"]]


@pytest.mark.parametrize("spec", [{"kv_cache_dtype": "fp8"}, {"args": "--attention-backend FLASHINFER"}])
def test_and_where_only_flashinfer_will_do_the_plan_asks_for_one(without_toolkit, spec):
    assert "CUDA 13.0 toolkit as `CUDA_HOME`" in said(without_toolkit(Lab(cards(RTX3090)), {**SMALL, **spec}))


def test_and_gpt_oss_is_installed_as_it_was(without_toolkit):
    plan = without_toolkit(Lab(cards(H100)), {**OSS, "variant": "stock-cu12"})
    assert "Install vLLM 0.19.1" in titles(plan) and "harmony" in plan.warnings("host")


def test_kernels_are_compiled_once_for_an_install_and_a_kind_of_card():
    lab = Lab(cards(RTX3090, RTX3090, H100))
    specs = [{"name": f"m{card}", **SMALL, "gpus": [card], "env": {"SEED": card}} for card in range(3)]
    checks = [job for job in lab.apply(specs[:2]).changes.jobs if "kernels" in job.title]
    assert [job.verifies for job in checks] == [["m0", "m1"]]
    assert [title for title in titles(lab.plan(specs[1:])) if "kernels" in title] == [
        "Compile test kernels with vLLM 0.34.0 for sm_90"
    ]


def test_that_check_has_the_units_environment_and_sandbox_and_no_card():
    own = {"MemoryDenyWriteExecute": True, "ExecStartPre": "/bin/hook"}
    plan = Lab(cards(RTX3090)).plan({**SMALL, "systemd": own})
    check, unit = "".join(plan.changes.jobs[-1].inputs.values()).splitlines(), plan["m"]["unit"].splitlines()
    shared = [line for line in unit if line.startswith(("Environment=", "Protect", "Private", "SystemCall", "Memory"))]
    assert len(shared) > 20 and set(shared) - set(check) == {"Environment=HOME=/var/cache/gpulab/llm-m"}
    assert {"DevicePolicy=closed", "IPAddressDeny=any"} <= set(check)
    assert not [line for line in check if line.startswith(("DeviceAllow", "ExecStartPre"))]


@pytest.mark.parametrize(
    ("kind", "driver", "model", "outcome"),
    [
        (H100, R570, "experts", "error"),
        (H100, R570, "Qwen3.6-27B-AWQ", "warning"),
        (RTX5090, R570, "Qwen3-0.6B", "warning"),
        (H100, R570, "Qwen3-0.6B", None),
        (H100, R575, "experts", None),
        (RTX4090, R535, "experts", None),
    ],
)
def test_ptx_needs_a_driver_as_new_as_its_compiler(kind, driver, model, outcome):
    experts = models.quantized({**models.QWEN3_8B, "num_experts": 8, "moe_intermediate_size": 768}, "awq")
    plan = Lab(cards(kind), driver).add_model("experts", experts, 6 * GIB).plan({"model": M + model})
    assert [problem["severity"] for problem in plan.problems if problem["check"] == "driver"] == [outcome] * bool(
        outcome
    )


@pytest.mark.parametrize(("width", "backend"), [(128, "FLASH_ATTN_V100"), (96, None)])
def test_the_forks_attention_is_named_only_for_heads_that_it_takes(width, backend):
    lab = Lab(cards(V100)).add_model("x", {**models.QWEN3_SMALL, "head_dim": width}, 2 * GIB)
    assert value(lab.plan({"model": M + "x"}), "--attention-backend") == backend


@pytest.mark.parametrize(("driver", "warned"), [(R535, True), (R570, False)])
def test_the_fork_wants_a_driver_for_its_own_cuda(driver, warned):
    plan = Lab(cards(V100), driver).plan(SMALL)
    assert plan.ok and ("ask for driver 570" in said(plan)) == warned


def test_the_ranks_of_one_host_meet_on_loopback_which_the_address_filter_lets_through():
    plan = Lab(cards(RTX3090, RTX3090)).plan({**SMALL, "gpu_count": 2}, llm_allow_from=["192.0.2.9"])
    assert [plan["m"]["env"][f"{library}_SOCKET_IFNAME"] for library in ("NCCL", "GLOO")] == ["lo", "lo"]
