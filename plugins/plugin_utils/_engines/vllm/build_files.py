"""What a vLLM source archive says that its build will fetch. Nothing of it is run."""

from __future__ import annotations

import itertools
import re
import tarfile
from pathlib import Path

from ..._core.parsers import is_safe_name

_READ = re.compile(r"requirements[^/]*\.txt|requirements/.*\.txt|CMakeLists\.txt|cmake/.*\.cmake")


def read_build_files(archive: Path) -> dict[str, str]:
    """Their texts, by their paths under the archive's top folder."""
    found = {}
    with tarfile.open(archive) as content:
        for member in content:
            name = member.name.removeprefix("./").partition("/")[2]
            if member.isfile() and _READ.fullmatch(name) and is_safe_name(name):
                found[name] = file.read().decode(errors="replace") if (file := content.extractfile(member)) else ""
    return found


def cmake_clones(files: dict[str, str]) -> list[dict[str, str]]:
    """For any card and any branch of an `if`: only CMake knows which of them a build takes."""
    texts = [re.sub(r"#.*", "", text) for name, text in files.items() if not name.startswith("requirements")]
    values: dict[str, list[str]] = {}
    for name, value in re.findall(r'\bset *\(\s*(\w+)\s+"?([^\s")]+)', "\n".join(texts)):
        values.setdefault(f"${{{name}}}", []).append(value)
    declared = re.findall(r'GIT_REPOSITORY\s+"?([^\s")]+)[^)]*?GIT_TAG\s+"?([^\s")]+)', "\n".join(texts))
    pairs = (pair for words in declared for pair in itertools.product(*(values.get(word, [word]) for word in words)))
    known = [(url, ref) for url, ref in dict.fromkeys(pairs) if url.startswith("https://") and "$" not in url + ref]
    return [{"git": url, "ref": ref} for url, ref in known]
