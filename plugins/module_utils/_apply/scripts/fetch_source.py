"""`fetch_source.py UV TARGET SOURCES` puts a source tree at TARGET, from the first of the sources that answers.

SOURCES is a JSON file with a list of {git, ref}, {url, sha256} or {name, version, sha256, inside}.
A wheel is put into TARGET as it is. Nothing of the source is run. Needs Python 3.11.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import tomllib

from ..._system.fetching import bundled_name, clone, download
from ..._system.urls import file_name, mirrored


def sdist_address(uv: str, source: dict[str, str], scratch: Path, index: str) -> str:
    """uv knows the index. With the metadata declared, it builds nothing to learn the address."""
    name, version = source["name"], source["version"]
    (scratch / "uv.toml").write_text(f'[[dependency-metadata]]\nname = "{name}"\nversion = "{version}"\n')
    options = ["--quiet", "--no-cache", "--no-deps", "--no-binary=:all:", "--format=pylock.toml", "--system-certs"]
    argv = [uv, "pip", "compile", "-", f"--config-file={scratch / 'uv.toml'}", f"--python={sys.executable}", *options]
    environment = {**os.environ, **({"UV_DEFAULT_INDEX": index} if index else {})}
    done = subprocess.run(argv, input=f"{name}=={version}", env=environment, capture_output=True, text=True)
    if done.returncode:
        raise OSError(f"{name}: {' '.join(done.stderr.split())[:300]}")
    sdist = tomllib.loads(done.stdout)["packages"][0]["sdist"]
    return str(sdist.get("url") or Path(sdist["path"]).absolute().as_uri())


def fetch(uv: str, source: dict[str, str], scratch: Path) -> Path:
    github, index = os.environ.get("GPULAB_GITHUB_MIRROR"), os.environ.get("UV_DEFAULT_INDEX", "")
    archive, unpacked = scratch / "archive", scratch / "unpacked"
    bundle = os.environ.get("GPULAB_BUNDLE")
    if bundle and not source.get("git", source.get("url", "")).startswith(("/", "file://")):
        archive = Path(bundle, bundled_name(source))
    elif "git" in source:
        return clone(source, scratch, github)
    else:
        url = mirrored(source["url"], github) if "url" in source else sdist_address(uv, source, scratch, index)
        download(url, archive, source["sha256"], index)
    if (name := file_name(source.get("url", ""))).endswith(".whl"):
        unpacked.mkdir()
        shutil.copyfile(archive, unpacked / name)
        return unpacked
    with tarfile.open(archive) as content:
        content.extractall(unpacked, filter="data")
    top = list(unpacked.iterdir())
    return (top[0] if len(top) == 1 and top[0].is_dir() else unpacked) / source.get("inside", "")


def main(uv: str, target: Path, sources: list[dict[str, str]]) -> None:
    failures = []
    for source in [] if target.exists() else sources:
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            try:
                fetch(uv, source, Path(scratch)).rename(target)
                return
            except (OSError, tarfile.TarError) as failure:
                failures.append(str(failure))
    if failures:
        sys.exit(f"error: no source answered: {'; '.join(failures)}")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), json.loads(Path(sys.argv[3]).read_text(encoding="utf-8")))
