"""`vllm_wheel.py build UV BUILD [PACKAGE...]` makes wheels of BUILD/source, and `install UV FOLDER` installs them."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from importlib import metadata
from pathlib import Path

import tomllib

from ...._system.urls import file_name
from .. import PINS_FILE, TORCH_VARIABLE

EXTRA_PACKAGES = "extra-packages.txt"  # their names, in the install
# Where vLLM and its forks have listed what their builds need.
BUILD_REQUIREMENTS = ("requirements/build/cuda.txt", "requirements/build.txt", "requirements-build.txt")


def run(*argv: str | Path, **environment: str) -> None:
    if status := subprocess.run(argv, env={**os.environ, **environment}).returncode:
        sys.exit(status)


def resolve(uv: str, python: str, requirements: list[str], overrides: str = "", **environment: str) -> list[str]:
    """To the versions of our pins, wherever the requirements allow them: uv prefers what its output already holds."""
    with tempfile.TemporaryDirectory() as scratch:
        wanted, chosen, changed = (Path(scratch, name) for name in ("wanted.txt", "chosen.txt", "overrides.txt"))
        wanted.write_text("\n".join(requirements), encoding="utf-8")
        changed.write_text(overrides, encoding="utf-8")
        shutil.copyfile(PINS_FILE, chosen)
        options = ["--quiet", "--generate-hashes", f"--overrides={changed}", f"--output-file={chosen}"]
        run(uv, "pip", "compile", python, wanted, *options, **environment)
        return chosen.read_text(encoding="utf-8").replace("\\\n", "").splitlines()


def install_resolved(uv: str, python: str, lines: list[str], **environment: str) -> None:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".txt") as chosen:
        print(*lines, sep="\n", file=chosen, flush=True)
        run(uv, "pip", "install", python, "--compile-bytecode", "--no-deps", "-r", chosen.name, **environment)


def not_yet_in(folder: Path, lines: list[str]) -> list[str]:
    """All of them for another torch, which finds NVIDIA's libraries only beside itself."""
    held = {f"{one.name}=={one.version}".replace("_", "-") for one in metadata.distributions(path=[str(folder)])}
    rest = [line for line in lines if line.partition(" ")[0] not in held]
    return lines if any(line.startswith("torch==") for line in rest) else rest


def discard_patched_clones(source: Path) -> None:
    """The sm70 fork patches a clone at each configure, and fails on one that it has patched before."""
    for clone in source.glob(".deps/*-src"):
        changes = subprocess.run(["git", "-C", clone, "status", "--porcelain"], capture_output=True)
        if changes.stdout or changes.returncode:
            shutil.rmtree(clone.with_name(f"{clone.name[:-4]}-subbuild"), ignore_errors=True)
            shutil.rmtree(clone)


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
    lines = resolve(uv, python, [f"-r {requirements}", *further], **environment)
    if torch := os.environ.get(TORCH_VARIABLE):
        lines = not_yet_in(Path(torch), lines)
        next(tools.glob("lib/python*/site-packages")).joinpath("torch.pth").write_text(torch, encoding="utf-8")
    install_resolved(uv, python, lines, **environment)
    discard_patched_clones(source)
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
    python = f"--python={sys.executable}"
    install_resolved(uv, python, resolve(uv, python, [wheel.as_uri() for wheel in wheels], overrides))
    Path(sys.prefix, EXTRA_PACKAGES).write_text("".join(f"{wheel.name.partition('-')[0]}\n" for wheel in extra))


if __name__ == "__main__":
    command, uv, folder, *packages = sys.argv[1:]
    build(uv, Path(folder), *packages) if command == "build" else install(uv, Path(folder))
