"""`vllm_wheel.py build UV BUILD` makes a wheel of BUILD/source, and `install UV FOLDER` installs one."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from ...._fetching import file_name

# Where vLLM and its forks have listed what their builds need.
BUILD_REQUIREMENTS = ("requirements/build/cuda.txt", "requirements/build.txt", "requirements-build.txt")


def run(*argv: str | Path, **environment: str) -> None:
    if status := subprocess.run(argv, env={**os.environ, **environment}).returncode:
        sys.exit(status)


def build(uv: str, build_folder: Path) -> None:
    """Not isolated, so that the build sees one torch, and finds its objects again when it resumes."""
    source, tools = build_folder / "source", build_folder / "tools"
    requirements = next((source / name for name in BUILD_REQUIREMENTS if (source / name).exists()), None)
    if requirements is None:
        sys.exit(f"error: the source has no {BUILD_REQUIREMENTS[0]}, so it does not look like vLLM")
    environment = {"UV_CACHE_DIR": str(build_folder / "cache"), "PATH": f"{tools}/bin:{os.environ['PATH']}"}
    python = f"--python={tools}/bin/python"
    run(uv, "venv", "--allow-existing", f"--python={sys.executable}", tools, **environment)
    run(uv, "pip", "install", python, "-r", requirements, **environment)
    shutil.rmtree(build_folder / "wheels", ignore_errors=True)
    run(
        uv,
        "build",
        "--wheel",
        "--no-build-isolation",
        python,
        f"--out-dir={build_folder}/wheels",
        source,
        **environment,
    )


def without_addresses(wheel: Path) -> str:
    """Overrides that take from the index what a wheel names by address, as the fork's does with torch."""
    with zipfile.ZipFile(wheel) as content:
        texts = [content.read(name).decode() for name in content.namelist() if name.endswith(".dist-info/METADATA")]
    named = re.findall(r"(?m)^Requires-Dist: *([^@\s]+) *@ *(\S+\.whl)\S*( +;.*)?", "\n".join(texts))
    return "".join(f"{name}=={re.split('[-+]', file_name(url))[1]}{marker}\n" for name, url, marker in named)


def install(uv: str, folder: Path) -> None:
    wheels = list(folder.glob("*.whl"))
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as overrides:
        if {"GPULAB_BUNDLE", "UV_DEFAULT_INDEX"} & os.environ.keys():
            overrides.write("".join(map(without_addresses, wheels)))
            overrides.flush()
        options = ["--compile-bytecode", f"--python={sys.executable}", f"--overrides={overrides.name}"]
        run(uv, "pip", "install", *options, *wheels)


if __name__ == "__main__":
    {"build": build, "install": install}[sys.argv[1]](sys.argv[2], Path(sys.argv[3]))
