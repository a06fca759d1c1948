"""Bundles and the cache of builds, with local mirrors. The scenario `offline` installs from a real bundle."""

import hashlib
import json
import zipfile

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._engines.vllm.scripts.redirect_git import local_copies
from ansible_collections.gpulab.llm.plugins.module_utils._engines.vllm.scripts.vllm_wheel import without_addresses
from ansible_collections.gpulab.llm.plugins.module_utils._system.fetching import git_settings
from ansible_collections.gpulab.llm.plugins.plugin_utils._bundle.build_cache import find_build, keep_build
from ansible_collections.gpulab.llm.plugins.plugin_utils._bundle.bundle import Bundle
from ansible_collections.gpulab.llm.plugins.plugin_utils._bundle.collecting import BundleCollector
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.settings import Settings
from ansible_collections.gpulab.llm.plugins.plugin_utils._engines.vllm.build_files import cmake_clones
from ansible_collections.gpulab.llm.plugins.plugin_utils._types.downloads import Download
from ansible_collections.gpulab.llm.plugins.plugin_utils._types.problems import Refusal
from planning import Lab
from simulation.hardware import V100, cards
from testlab.repositories import commit, git, github_with_tiny_fork

SMALL = {"model": "/srv/models/Qwen3-0.6B"}


def wheel(folder, name, version, *requirements):
    path = folder / f"{name}-{version}-py3-none-any.whl"
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as content:
        lines = [
            "Metadata-Version: 2.1",
            f"Name: {name}",
            f"Version: {version}",
            *(f"Provides-Extra: {r.split()[-1][1:-1]}" for r in requirements if "extra ==" in r),
            *(f"Requires-Dist: {r}" for r in requirements),
        ]
        content.writestr(f"{name}-{version}.dist-info/METADATA", "\n".join(lines) + "\n")
        content.writestr(f"{name}-{version}.dist-info/RECORD", "")
        content.writestr(f"{name}-{version}.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
    (folder / "index.html").write_text(f'<a href="{path.name}">{path.name}</a>')
    return path


@pytest.fixture
def collect(tmp_path):
    wheel(tmp_path / "index/torch", "torch", "2.10.0")
    settings = Settings(mirrors={"github": (tmp_path / "github").as_uri(), "python": (tmp_path / "index").as_uri()})
    (tmp_path / "bundle").mkdir()

    def run(kind, source=None, **what):
        download = Download("it", kind, what or {"sources": [source]})
        BundleCollector(Bundle(tmp_path / "bundle", []), settings, print).collect(download)
        return [upload.name for upload in Bundle.open(str(tmp_path / "bundle")).uploads(download)]

    return run


def test_a_wheel_that_names_torch_by_address_gets_it_from_the_mirror(tmp_path, collect):
    fork = wheel(
        tmp_path / "github/o", "fork", "1.0", "torch @ https://example.org/torch-2.10.0%2Bcu128-cp312-none-any.whl"
    )
    assert without_addresses(fork) == "torch==2.10.0\n"
    source = {"url": f"https://github.com/o/{fork.name}", "sha256": hashlib.sha256(fork.read_bytes()).hexdigest()}
    assert collect("vllm wheel", source) == [f"sources/{source['sha256']}", "python/torch-2.10.0-py3-none-any.whl"]
    with pytest.raises(OSError, match="pinned checksum"):
        collect("vllm wheel", {**source, "sha256": "0" * 64})


def test_a_variant_from_the_index_is_collected_with_all_that_it_needs(tmp_path, collect):
    wheel(tmp_path / "index/vllm", "vllm", "0.2", "torch")
    variant = {"name": "sm70", "source": {"pip": "vllm==0.2"}}
    wanted = next(
        d for d in Lab(cards(V100)).plan(SMALL, llm_engines=[variant]).plan.downloads if d.kind == "requirement"
    )
    assert sorted(collect(wanted.kind, **wanted.what)) == [
        "python/torch-2.10.0-py3-none-any.whl",
        "python/vllm-0.2-py3-none-any.whl",
    ]
    with pytest.raises(OSError, match="Give it as `url` and `sha256`"):
        collect("requirement", text="vllm @ https://example.org/vllm.whl")


def test_what_a_build_clones_is_there_offline_with_its_submodules(tmp_path, collect, monkeypatch):
    library, kernels = tmp_path / "github/o/library.git", tmp_path / "github/o/kernels.git"
    old = commit(library, "v1", {"version": "1"})
    commit(library, "v2", {"version": "2"})
    commit(
        kernels, "first", {".gitmodules": '[submodule "inner"]\npath = inner\nurl = https://github.com/o/library.git\n'}
    )
    git(kernels, "update-index", "--add", "--cacheinfo", f"160000,{old},inner")
    git(kernels, "commit", "-m", "second")
    pinned = git(kernels, "rev-parse", "HEAD")
    declared = """set(REVISION "v2") # GIT_REPOSITORY https://github.com/o/commented.git GIT_TAG v1
        FetchContent_Declare(a GIT_REPOSITORY https://github.com/o/library.git\n GIT_TAG ${REVISION})
        FetchContent_Declare(c GIT_REPOSITORY https://github.com/o/for-other-cards.git GIT_TAG v1)"""
    more = f"FetchContent_Declare(b GIT_REPOSITORY https://github.com/o/kernels.git GIT_TAG {pinned})"
    files = {"CMakeLists.txt": declared, "cmake/external/b.cmake": more, "requirements/build/cuda.txt": "torch"}
    commit(tmp_path / "github/o/fork.git", "v1", files)
    assert "python/torch-2.10.0-py3-none-any.whl" in collect(
        "vllm build", {"git": "https://github.com/o/fork.git", "ref": "v1"}
    )

    (tmp_path / "github").rename(tmp_path / "unplugged")
    (tmp_path / "config").write_text(
        git_settings("file:///nowhere", local_copies(tmp_path / "bundle", tmp_path / "copies"))
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    for name, ref in (("library", "v2"), ("kernels", pinned)):  # as CMake does it
        git(tmp_path, "clone", "--no-checkout", f"https://github.com/o/{name}.git")
        git(tmp_path / name, "checkout", ref)
        git(tmp_path / name, "submodule", "update", "--recursive", "--init")
    assert [(tmp_path / place / "version").read_text() for place in ("library", "kernels/inner")] == ["2", "1"]


def collected_for(tmp_path, collect, **keys):
    """The files for a variant's source, as its plan asks for them."""
    variant = {"name": "sm70", "source": {"git": "https://github.com/lab/fork.git", "ref": "v2"}, **keys}
    wanted = [one for one in Lab(cards(V100)).plan(SMALL, llm_engines=[variant]).plan.downloads if "vllm" in one.kind]
    names = []
    for download in wanted:
        names += collect(download.kind, **download.what)
    return names, [
        clone["git"]
        for name in names
        if "clones/" in name
        for clone in json.loads((tmp_path / "bundle" / name).read_text())
    ]


def test_the_forks_bundle_has_its_clones_its_extras_and_our_versions(tmp_path, collect):
    github_with_tiny_fork(tmp_path / "github")
    files = {"requirements/build/cuda.txt": "torch", "attention/pyproject.toml": '[project]\ndependencies = ["einops"]'}
    commit(tmp_path / "github/lab/fork.git", "v2", files)
    wheel(
        tmp_path / "index/humming-kernels",
        "humming_kernels",
        "0.1.2",
        'nvcc12; extra == "cu12"',
        'nvcc13; extra == "cu13"',
    )
    for name in ("nvcc12", "nvcc13", "einops"):
        wheel(tmp_path / "index" / name, name, "1")
    releases = [
        wheel(tmp_path / "index/transformers", "transformers", version).name for version in ("5.15.1", "5.27.1")
    ]
    (tmp_path / "index/transformers/index.html").write_text(
        "".join(f'<a href="{name}">{name}</a>' for name in releases)
    )

    names, clones = collected_for(tmp_path, collect, extra_packages=["attention"])
    wheels = {"-".join(name[7:].split("-")[:2]) for name in names if name.startswith("python/")}
    assert wheels == {"torch-2.10.0", "humming_kernels-0.1.2", "nvcc12-1", "einops-1", "transformers-5.15.1"}
    assert clones == ["https://github.com/nvidia/cutlass.git", "https://github.com/lab/attention.git"]
    assert len(local_copies(tmp_path / "bundle", tmp_path / "copies")) == 2
    assert (
        "https://github.com/vllm-project/FlashMLA" in collected_for(tmp_path, collect, architectures=["7.0", "9.0"])[1]
    )


def test_what_a_source_fetches_for_every_card_stays_in_a_bundle_for_volta():
    def declared(name):
        return f"FetchContent_Declare(x GIT_REPOSITORY https://github.com/o/{name}.git GIT_TAG v1)"

    files = {f"cmake/{name}.cmake": declared(name) for name in ("FlashMLA", "qutlass", "oneDNN", "triton")}
    files["CMakeLists.txt"] = """include(cmake/oneDNN.cmake)
        if (VLLM_GPU_LANG STREQUAL "CUDA")
          if(QUTLASS_ARCHS)
            include(cmake/qutlass.cmake)
          endif()
          include(cmake/FlashMLA.cmake)
        endif ()"""
    assert [clone["git"][21:-4] for clone in cmake_clones(files, only_volta=True)] == ["FlashMLA", "triton"]


@pytest.mark.parametrize(
    ("index", "words"),
    [
        (None, "cannot be read"),
        ('{"format": 1, "par', "is damaged"),
        ('{"format": 1, "parts": [{"key": "k", "title": "t", "files": {"../x": "0"}}]}', "is damaged"),
        ('{"format": 2}', "newer release"),
    ],
)
def test_a_bundle_that_does_not_open_is_refused(tmp_path, index, words):
    if index:
        (tmp_path / "bundle.json").write_text(index)
    assert words in Lab(cards(V100)).plan(SMALL, llm_bundle=str(tmp_path)).refusal("input")


def test_all_that_a_bundle_lacks_is_named_before_any_change(tmp_path):
    Bundle(tmp_path, []).save()
    plan = Lab(cards(V100)).plan(SMALL, llm_bundle=str(tmp_path))
    lacking = [problem["message"] for problem in plan.problems if problem["severity"] == "error"]
    assert len(lacking) == len(plan.json["downloads"]) == 5 and not plan.changes.jobs
    with pytest.raises(Refusal, match="lacks the packages of"):
        Bundle.open(str(tmp_path)).uploads(Download(**plan.json["downloads"][0]))


def test_a_saved_plan_leads_to_the_same_parts():
    plan = Lab(cards(V100), glibc="2.31").plan(SMALL)
    saved = json.loads(json.dumps(plan.json))["downloads"]
    assert {Download(**entry).key for entry in saved} == {entry.key for entry in plan.plan.downloads}


def test_a_login_in_a_source_is_refused_and_not_shown():
    variants = [{"name": "sm70", "source": {"git": "https://me:s3cret@example.org/fork.git", "ref": "v1"}}]
    assert "s3cret" not in Lab(cards(V100)).plan(SMALL, llm_engines=variants).refusal("input")


@pytest.mark.parametrize(("glibc", "usable"), [("2.31", False), ("2.36", True), ("2.100", True)])
def test_a_build_is_for_its_glibc_and_later_ones(tmp_path, glibc, usable):
    keep_build(tmp_path, "2.36", hashlib.sha256(b"x").hexdigest(), lambda path: path.write_bytes(b"x"))
    assert bool(find_build(tmp_path, glibc, print)) == usable
