"""Which wheels a host needs. uv resolves for the host's platform, whatever the controller's is."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._install.packages import require

_OLDEST, _NEWEST = 31, 40  # the minor versions of glibc that uv has platforms for


class Wheel(NamedTuple):
    url: str
    sha256: str | None


def uv_program() -> str:
    return str(require("uv", "uv", 0).find_uv_bin())


def resolve(
    requirements: Path, glibc: str | None, index: str | None, *options: str, pins: str = ""
) -> dict[str, list[Wheel]]:
    """By package, the wheels that would do. The versions of `pins` are taken wherever the requirements allow them."""
    minor = min(max(int(glibc.split(".")[1]) if glibc else 0, _OLDEST), _NEWEST)
    argv = [uv_program(), "pip", "compile", requirements.name, "--quiet", "--system-certs", "--only-binary=:all:"]
    argv += [f"--python={sys.executable}", "--python-version=3.12", f"--python-platform=x86_64-manylinux_2_{minor}"]
    environment = {**os.environ, **({"UV_DEFAULT_INDEX": index} if index else {})}
    folder = requirements.parent

    def compiled(*more: str) -> str:
        done = subprocess.run([*argv, *options, *more], cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise OSError(" ".join(done.stderr.split())[:600])
        return done.stdout

    (folder / "chosen.txt").write_text(pins, encoding="utf-8")
    if pins:  # uv prefers what its output already holds
        compiled("--output-file=chosen.txt")
        chosen = re.findall(r"(?m)^\S+==\S+", (folder / "chosen.txt").read_text(encoding="utf-8"))
        (folder / "chosen.txt").write_text("\n".join(chosen), encoding="utf-8")
    packages = tomllib.loads(compiled("--format=pylock.toml", "--constraints=chosen.txt")).get("packages", [])
    return {package["name"]: _wheels(package.get("wheels") or [package["archive"]], folder) for package in packages}


def _wheels(entries: Sequence[dict[str, Any]], folder: Path) -> list[Wheel]:
    return [
        Wheel(entry.get("url") or (folder / entry["path"]).resolve().as_uri(), entry.get("hashes", {}).get("sha256"))
        for entry in entries
    ]
