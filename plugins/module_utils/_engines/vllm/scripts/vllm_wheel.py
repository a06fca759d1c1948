"""`vllm_wheel.py build UV BUILD [PACKAGE...]` makes wheels of BUILD/source, and `install UV FOLDER` installs them."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import tomllib

from ...._system.fetching import file_name

PINS_FILE = "pins.txt"  # among the job's inputs
EXTRA_PACKAGES = "extra-packages.txt"  # their names, in the install
# Where vLLM and its forks have listed what their builds need.
BUILD_REQUIREMENTS = ("requirements/build/cuda.txt", "requirements/build.txt", "requirements-build.txt")


def run(*argv: str | Path, **environment: str) -> None:
    if status := subprocess.run(argv, env={**os.environ, **environment}).returncode:
        sys.exit(status)


def install_pinned(uv: str, python: str, requirements: list[str], overrides: str = "", **environment: str) -> None:
    """In the versions of our pins, wherever the requirements allow them: uv prefers what its output already holds."""
    with tempfile.TemporaryDirectory() as scratch:
        wanted, chosen, changed = (Path(scratch, name) for name in ("wanted.txt", "chosen.txt", "overrides.txt"))
        wanted.write_text("\n".join(requirements), encoding="utf-8")
        changed.write_text(overrides, encoding="utf-8")
        shutil.copyfile(PINS_FILE, chosen)
        options = ["--quiet", "--generate-hashes", f"--overrides={changed}", f"--output-file={chosen}"]
        run(uv, "pip", "compile", python, wanted, *options, **environment)
        run(uv, "pip", "install", python, "--compile-bytecode", "--no-deps", "-r", chosen, **environment)


def build_requirements(package: Path) -> list[str]:
    if not package.is_dir():
        sys.exit(f"error: the source has no folder {package.name}. Correct `extra_packages` of its variant.")
    project = package / "pyproject.toml"
    settings = tomllib.loads(project.read_text(encoding="utf-8")) if project.exists() else {}
    return list(settings.get("build-system", {}).get("requires", []))


def build(uv: str, build_folder: Path, *packages: str) -> None:
    """Not isolated, so that the build sees one torch, and finds its objects again when it resumes."""
    source, tools, wheels = build_folder / "source", build_folder / "tools", build_folder / "wheels"
    requirements = next((source / name for name in BUILD_REQUIREMENTS if (source / name).exists()), None)
    if requirements is None:
        sys.exit(f"error: the source has no {BUILD_REQUIREMENTS[0]}, so it does not look like vLLM")
    further = [line for package in packages for line in build_requirements(source / package)]
    environment = {"UV_CACHE_DIR": str(build_folder / "cache"), "PATH": f"{tools}/bin:{os.environ['PATH']}"}
    python = f"--python={tools}/bin/python"
    run(uv, "venv", "--allow-existing", f"--python={sys.executable}", tools, **environment)
    install_pinned(uv, python, [f"-r {requirements}", *further], **environment)
    shutil.rmtree(wheels, ignore_errors=True)
    for tree, target in [(source, wheels), *((source / package, wheels / "extra") for package in packages)]:
        run(uv, "build", "--wheel", "--no-build-isolation", python, f"--out-dir={target}", tree, **environment)


def without_addresses(wheel: Path) -> str:
    """Overrides that take from the index what a wheel names by address, as the fork's does with torch."""
    with zipfile.ZipFile(wheel) as content:
        texts = [content.read(name).decode() for name in content.namelist() if name.endswith(".dist-info/METADATA")]
    named = re.findall(r"(?m)^Requires-Dist: *([^@\s]+) *@ *(\S+\.whl)\S*( +;.*)?", "\n".join(texts))
    return "".join(f"{name}=={re.split('[-+]', file_name(url))[1]}{marker}\n" for name, url, marker in named)


def install(uv: str, folder: Path) -> None:
    extra = sorted(folder.glob("extra/*.whl"))
    wheels, has_one_index = [*folder.glob("*.whl"), *extra], {"GPULAB_BUNDLE", "UV_DEFAULT_INDEX"} & os.environ.keys()
    overrides = "".join(map(without_addresses, wheels)) if has_one_index else ""
    install_pinned(uv, f"--python={sys.executable}", [wheel.as_uri() for wheel in wheels], overrides)
    Path(sys.prefix, EXTRA_PACKAGES).write_text("".join(f"{wheel.name.partition('-')[0]}\n" for wheel in extra))


if __name__ == "__main__":
    command, uv, folder, *packages = sys.argv[1:]
    build(uv, Path(folder), *packages) if command == "build" else install(uv, Path(folder))
