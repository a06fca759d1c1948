"""`conda_install.py LOCK PREFIX CACHE` installs exactly the packages of a lock file. Needs py-rattler."""

from __future__ import annotations

import asyncio
import importlib
import os
import sys
from pathlib import Path

if not os.path.exists(os.environ.get("SSL_CERT_FILE", "/")):  # rattler does not even import without certificates
    os.environ["SSL_CERT_FILE"] = importlib.import_module("certifi").where()

import rattler


def record(line: str, channel: str) -> rattler.RepoDataRecord:
    path, sha256 = line.split()
    subdir, file_name = path.split("/")
    stem = file_name[: -len(".conda" if file_name.endswith(".conda") else ".tar.bz2")]
    name, version, build = stem.rsplit("-", 2)
    package = rattler.PackageRecord(name, version, build, 0, subdir, sha256=bytes.fromhex(sha256))
    return rattler.RepoDataRecord(package, file_name, f"{channel}/{path}", channel)


def main(lock: str, prefix: str, cache: str) -> None:
    channel = (os.environ.get("GPULAB_CONDA_MIRROR") or rattler.Channel("conda-forge").base_url).rstrip("/")
    records = [record(line, channel) for line in Path(lock).read_text().splitlines() if not line.startswith("#")]
    print(f"{len(records)} packages", flush=True)
    asyncio.run(rattler.install(records, prefix, cache_dir=Path(cache), show_progress=False))


if __name__ == "__main__":
    status = 0
    try:
        main(*sys.argv[1:])
    except Exception as error:
        print(f"error: {error}", flush=True)
        status = 1
    os._exit(status)  # rattler's threads can abort a normal interpreter shutdown
