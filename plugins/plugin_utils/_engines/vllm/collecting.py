"""What a bundle must hold for a vLLM that no lock describes."""

from __future__ import annotations

import shutil
from collections.abc import Collection, Sequence

from ....module_utils._engines.vllm.scripts.vllm_wheel import BUILD_REQUIREMENTS, without_addresses
from ....module_utils._system.urls import file_name
from ..._types.downloads import Collector, Download, lock
from .build_files import cmake_clones, declared_requirements, for_cuda, read_build_files

_RUN_REQUIREMENTS = ("requirements/cuda.txt", "requirements-cuda.txt")


def collect_vllm(wanted: Download, collector: Collector) -> list[str] | None:
    kind, what, glibc = wanted.kind.removesuffix(" 2"), wanted.what, wanted.how.get("glibc")
    if kind not in ("vllm wheel", "vllm build", "vllm dependencies"):
        return None
    source, packages = collector.source(what["sources"]), what.get("packages", [])
    pins = lock(what["pins"]) if what.get("pins") else ""
    if kind == "vllm wheel":
        wheel = collector.scratch / file_name(what["sources"][0]["url"])
        shutil.copyfile(collector.folder / source, wheel)
        files = {"wanted.txt": f"./{wheel.name}", "overrides.txt": without_addresses(wheel) if collector.index else ""}
        options = "--overrides=overrides.txt"
        return [source, *collector.wheels(files, "wanted.txt", glibc, options, but=wheel.name, pins=pins)]
    files, builds = read_build_files(collector.folder / source, packages), kind == "vllm build"
    first = _first_of(BUILD_REQUIREMENTS if builds else _RUN_REQUIREMENTS, files)
    lines = [f"-r {first}", *declared_requirements(files, packages, to_build=builds)]
    texts = {**(files if builds else for_cuda(files, what.get("cuda"))), "wanted.txt": "\n".join(lines)}
    wheels = collector.wheels(texts, "wanted.txt", glibc, pins=pins)
    if not builds:
        return wheels
    return [source, *wheels, *collector.clones(cmake_clones(files, only_volta=what.get("volta", False)), wanted.key)]


def _first_of(names: Sequence[str], files: Collection[str]) -> str:
    if not (first := next((name for name in names if name in files), None)):
        raise OSError(f"its source has no {names[0]}, so it does not look like vLLM")
    return first
