"""What a vLLM source archive says that its build will fetch. Nothing of it is run."""

from __future__ import annotations

import itertools
import re
import tarfile
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..._types.parsers import is_safe_name

_READ = re.compile(r"requirements[^/]*\.txt|requirements/.*\.txt|CMakeLists\.txt|cmake/.*\.cmake")
_FOR_CPUS = re.compile(r"/(?:oneDNN|ComputeLibrary)(?:\.git)?$", re.IGNORECASE)
_FOR_NEWER_CARDS = re.compile(
    r"/(?:FlashMLA|qutlass|DeepGEMM|(?:vllm-project|Peuqui)/flash-attention)(?:\.git)?$", re.IGNORECASE
)
_EXTRAS_FOR_CUDA_12 = {
    "humming-kernels[cu13]": "humming-kernels[cu12]",
    "nvidia-cutlass-dsl[cu13]": "nvidia-cutlass-dsl",
}


def read_build_files(archive: Path, packages: Sequence[str]) -> dict[str, str]:
    """Their texts, by their paths under the archive's top folder."""
    found, projects = {}, {f"{folder}/pyproject.toml" for folder in packages}
    with tarfile.open(archive) as content:
        for member in content:
            name = member.name.removeprefix("./").partition("/")[2]
            if member.isfile() and (name in projects or _READ.fullmatch(name)) and is_safe_name(name):
                found[name] = file.read().decode(errors="replace") if (file := content.extractfile(member)) else ""
    return found


def for_cuda(files: dict[str, str], cuda: str | None) -> dict[str, str]:
    """The requirements as setup.py rewrites them."""
    for old, new in _EXTRAS_FOR_CUDA_12.items() if (cuda or "").startswith("12") else ():
        files = {name: text.replace(old, new) for name, text in files.items()}
    return files


def declared_requirements(files: dict[str, str], packages: Sequence[str], *, to_build: bool) -> Iterator[str]:
    """Those of further packages. What only a setup.py names is out of reach."""
    table, key = ("build-system", "requires") if to_build else ("project", "dependencies")
    for name in (f"{folder}/pyproject.toml" for folder in packages):
        try:
            yield from tomllib.loads(files.get(name, "")).get(table, {}).get(key, [])
        except tomllib.TOMLDecodeError as failure:
            raise OSError(f"its {name} cannot be read: {failure}") from None


def cmake_clones(files: dict[str, str], *, only_volta: bool) -> list[dict[str, str]]:
    """For any branch of an `if`, since only CMake knows which a build takes, but for those that a V100 does without."""
    texts = {name: re.sub(r"#.*", "", text) for name, text in files.items() if name.endswith(("Lists.txt", ".cmake"))}
    clones = _declared(list(texts.values()), list(texts.values()))
    if not only_volta:
        return clones
    # Stock vLLM and its early forks fetch those whatever the card.
    top = "\n".join(_for_every_card(texts.get("CMakeLists.txt", "")))
    always = _declared([top, *(text for name, text in texts.items() if name in top)], list(texts.values()))
    return [
        clone
        for clone in clones
        if not _FOR_CPUS.search(clone["git"]) and (clone in always or not _FOR_NEWER_CARDS.search(clone["git"]))
    ]


def _for_every_card(text: str) -> Iterator[str]:
    """The lines outside each `if` that asks for the architectures."""
    asks: list[bool] = []
    for line in text.splitlines():
        if opening := re.match(r"\s*if\s*\((.*)", line, re.IGNORECASE):
            asks.append("ARCH" in opening[1].upper())
        elif re.match(r"\s*endif\b", line, re.IGNORECASE):
            del asks[-1:]
        elif not any(asks):
            yield line


def _declared(texts: list[str], with_values: list[str]) -> list[dict[str, str]]:
    values: dict[str, list[str]] = {}
    for name, value in re.findall(r'\bset *\(\s*(\w+)\s+"?([^\s")]+)', "\n".join(with_values)):
        values.setdefault(f"${{{name}}}", []).append(value)
    declared = re.findall(r'GIT_REPOSITORY\s+"?([^\s")]+)[^)]*?GIT_TAG\s+"?([^\s")]+)', "\n".join(texts))
    pairs = (pair for words in declared for pair in itertools.product(*(values.get(word, [word]) for word in words)))
    known = [(url, ref) for url, ref in dict.fromkeys(pairs) if url.startswith("https://") and "$" not in url + ref]
    return [{"git": url, "ref": ref} for url, ref in known]
