"""What a bundle must hold for a vLLM that no lock describes."""

from __future__ import annotations

import shutil
from collections.abc import Collection, Sequence

from ....module_utils._engines.vllm.scripts.vllm_wheel import BUILD_REQUIREMENTS, without_addresses
from ....module_utils._fetching import file_name
from ..._core.downloads import Collector, Download
from .build_files import cmake_clones, read_build_files

_RUN_REQUIREMENTS = ("requirements/cuda.txt", "requirements-cuda.txt")


def collect_vllm(wanted: Download, collector: Collector) -> list[str] | None:
    if wanted.kind not in ("vllm wheel", "vllm build", "vllm dependencies"):
        return None
    sources, glibc = wanted.what["sources"], wanted.how.get("glibc")
    source = collector.source(sources)
    if wanted.kind == "vllm wheel":
        wheel = collector.scratch / file_name(sources[0]["url"])
        shutil.copyfile(collector.folder / source, wheel)
        files = {"wanted.txt": f"./{wheel.name}", "overrides.txt": without_addresses(wheel) if collector.index else ""}
        return [source, *collector.wheels(files, "wanted.txt", glibc, "--overrides=overrides.txt", but=wheel.name)]
    files = read_build_files(collector.folder / source)
    if wanted.kind == "vllm dependencies":
        return collector.wheels(files, _first_of(_RUN_REQUIREMENTS, files), glibc)
    clones = collector.clones(cmake_clones(files), wanted.key)
    return [source, *collector.wheels(files, _first_of(BUILD_REQUIREMENTS, files), glibc), *clones]


def _first_of(names: Sequence[str], files: Collection[str]) -> str:
    if not (first := next((name for name in names if name in files), None)):
        raise OSError(f"its source has no {names[0]}, so it does not look like vLLM")
    return first
