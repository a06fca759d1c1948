"""Which install each host gets. The installs themselves run in the scenarios and in tests/slow."""

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._apply.scripts.compile import job_count
from ansible_collections.gpulab.llm.plugins.module_utils._engines.cuda_code import lacking
from planning import Lab, bundle_holding
from simulation.hardware import GIB, P40, RTX3090, V100, cards

SMALL, GGUF = {"model": "/srv/models/Qwen3-0.6B"}, {"model": "/srv/models/Llama-8B-Q4_K_M.gguf"}


def install(lab, spec):
    return lab.plan(spec).plan.models[0].install.job


def test_the_fork_is_its_wheel_where_glibc_allows_and_else_built():
    wheel, from_source = (install(Lab(cards(V100), glibc=glibc), SMALL) for glibc in ("2.38", "2.36"))
    built = from_source.needs[-1]
    assert '.whl", "sha256": "0558' in wheel.inputs["sources.json"] and not wheel.build_folder
    assert '"ref": "cb97f379' in built.inputs["sources.json"] and built.env["TORCH_CUDA_ARCH_LIST"] == "7.0"
    assert {step.user for step in built.steps if step.title in ("source", "compile")} == {"gpulab-build"}


def test_the_fork_finds_our_nvcc_while_it_runs():
    plan = Lab(cards(V100)).plan(SMALL)
    toolkit = plan["m"]["env"]["CUDA_HOME"]
    assert f"{toolkit}/bin" in plan["m"]["env"]["PATH"].split(":") and toolkit in [
        job.folder for job in plan.changes.jobs
    ]


def test_llama_cpp_is_built_for_exactly_its_cards_and_its_cpu():
    lab = Lab(cards(P40, V100, RTX3090), cpu_features=["sse4_2", "avx"])
    options = install(lab, {**GGUF, "gpus": [0, 2]}).steps[1].argv
    assert {"-DCMAKE_CUDA_ARCHITECTURES=61-real;86-real", "-DGGML_AVX=ON", "-DGGML_AVX2=OFF"} <= set(options)
    assert install(lab, {**GGUF, "gpus": [1]}).folder != install(Lab(lab.cards), {**GGUF, "gpus": [1]}).folder


def test_the_fork_loads_our_libstdcxx_in_its_build_its_verification_and_its_unit():
    plan = Lab(cards(V100), glibc="2.31").plan(SMALL)
    jobs = [job for job in plan.changes.jobs if job.title.startswith(("Build", "Verify"))]
    assert [env["LD_PRELOAD"].rpartition("/")[2] for env in (*(job.env for job in jobs), plan["m"]["env"])] == [
        "libstdc++.so.6"
    ] * 3


AVX512 = ["sse4_2", "avx", "avx2", "bmi2", "fma", "f16c", "avx512f", "avx512cd", "avx512vl", "avx512dq", "avx512bw"]


@pytest.mark.parametrize("kinds", [[], [RTX3090]])
def test_a_build_gets_the_widest_vector_instructions_and_an_earlier_one_stays(kinds):
    assert "-DGGML_AVX512=ON" in install(Lab(cards(*kinds), cpu_features=AVX512), GGUF).steps[1].argv
    lab = Lab(cards(*kinds))
    lab.apply(GGUF)
    lab.machine["cpu_features"] = AVX512
    assert not lab.plan(GGUF).changes.summary


def test_only_a_build_for_the_cpu_is_tuned_for_it():
    commands = [install(Lab(cards(*kinds)), GGUF).steps[1].argv for kinds in ([], [RTX3090])]
    assert ["-DCMAKE_CXX_FLAGS=-mtune=native" in argv for argv in commands] == [True, False]


def test_only_a_model_with_tls_gets_a_build_with_it():
    plain, secure = (install(Lab(cards(RTX3090)), {**GGUF, "args": args}) for args in ("", "--ssl-cert-file /c"))
    assert [[word for word in job.steps[1].argv if "LLAMA_OPENSSL" in word][-1][-3:] for job in (plain, secure)] == [
        "OFF",
        "=ON",
    ]


@pytest.mark.parametrize(
    ("machine", "spec", "words"),
    [
        ({"cores": 2}, GGUF, "for sm_70 (up to 3.00 GiB, roughly 50 minutes)"),
        ({"cores": 32}, GGUF, "roughly 5 minutes"),
        ({"cores": 32, "ram": 8 * GIB, "glibc": "2.31"}, SMALL, "roughly 3 hours"),
    ],
)
def test_a_builds_time_is_stated_beforehand(machine, spec, words):
    assert words in Lab(cards(V100), **machine).plan(spec).text


def test_the_default_for_a_cpu_is_built_for_it():
    plan = Lab().plan(GGUF)
    options = plan.plan.models[0].install.job.steps[1].argv
    assert plan["m"]["variant"] == "cpu-native" and "-DGGML_AVX2=ON" in options and "-DGGML_CUDA=ON" not in options


def test_a_model_on_the_quick_variant_stays_and_is_told_of_the_faster_one(tmp_path):
    lab = Lab()
    quick = [download.key for download in lab.plan({**GGUF, "variant": "cpu"}).plan.downloads]
    bundled = lab.apply(GGUF, llm_bundle=bundle_holding(tmp_path, quick))
    assert bundled["m"]["variant"] == "cpu" and "lacks the packages of compilers-cpu" in bundled.warnings("host")
    plan = lab.plan(GGUF)
    assert not plan.changes.summary and not plan.problems and "`variant: cpu-native`" in plan.text
    assert lab.plan({**GGUF, "context": 2048})["m"]["variant"] == "cpu"
    assert not lab.plan(GGUF, llm_bundle=bundle_holding(tmp_path, quick)).problems
    assert lab.plan(GGUF, llm_refresh="m")["m"]["variant"] == "cpu-native"


def test_a_variant_cpu_that_the_user_has_changed_stays_the_default():
    plan = Lab().plan(GGUF, llm_engines=[{"name": "cpu", "source": {"path": "/opt/llama-server"}}])
    assert plan["m"]["argv"][0] == "/opt/llama-server" and "--cache-ram" not in plan["m"]["argv"]


@pytest.mark.parametrize(("ram", "context", "mib"), [(512, 65536, 8192), (62.5, 65536, 2048), (512, 2048, 512)])
def test_the_cache_of_prompts_is_capped(ram, context, mib):
    plan = Lab(cards(RTX3090), ram=int(ram * GIB)).plan({**GGUF, "context": context})
    assert plan.flag("--cache-ram") == str(mib) and not plan.problems


def test_and_counted():
    plan = Lab(cards(RTX3090), ram=16 * GIB).plan({**GGUF, "args": "--cache-ram 32768"})
    assert plan.flag("--cache-ram") == "32768" and plan["m"]["ram"] == GIB // 2
    assert "may fill 32.50 GiB" in plan.warnings("host")


@pytest.mark.parametrize(("system", "package"), [("Debian 12", "libcuda1"), ("Ubuntu 24.04", "libnvidia-compute-580")])
def test_a_driver_without_libcuda_is_refused_with_its_package(system, package):
    lab = Lab(cards(RTX3090), os=system)
    lab.driver["has_libcuda"] = False
    assert all(package in lab.plan(spec).refusal("driver") for spec in (SMALL, GGUF))
    assert lab.plan({**GGUF, "gpus": "cpu"}).ok and lab.plan({**SMALL, "env": {"LD_LIBRARY_PATH": "/opt/compat"}}).ok


def test_an_edit_is_verified_anew_and_installs_nothing():
    lab = Lab(cards(RTX3090))
    lab.apply(SMALL)
    assert [job.title for job in lab.plan({**SMALL, "args": "--seed 1"}).changes.jobs] == ["Verify vLLM 0.34.0 for m"]


@pytest.mark.parametrize(
    ("card", "runs"), [("8.0", True), ("8.6", True), ("7.0", False), ("9.0", False), ("12.0", True)]
)
def test_code_runs_on_its_own_major_version_from_its_minor_on(card, runs):
    assert (lacking("a.1.sm_75.cubin\na.2.sm_80.cubin\na.3.sm_120a.cubin compute_90", [card]) == []) == runs


@pytest.mark.parametrize(("free_gib", "jobs"), [(1, 1), (16, 2), (64, 10), (512, 16)])
def test_a_build_takes_as_many_jobs_as_the_ram_allows(free_gib, jobs):
    assert job_count(f"MemTotal: 1 kB\nMemAvailable:   {free_gib * 2**20} kB\n", 16, 6) == jobs
