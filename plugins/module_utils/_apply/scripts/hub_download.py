"""`hub_download.py REQUEST FOLDER` fetches the listed files of one commit. Needs the pinned huggingface_hub."""

from __future__ import annotations

import hashlib
import json
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.file_download import http_get
from huggingface_hub.utils._headers import build_hf_headers


def matches(path: Path, etag: str) -> bool:
    """A large file's etag is its SHA-256, and a small one's is its git object id."""
    if len(etag) not in (40, 64):  # a mirror's own etag says nothing about the content
        return True
    digest = hashlib.sha256() if len(etag) == 64 else hashlib.sha1(b"blob %d\0" % path.stat().st_size)
    with path.open("rb") as file:
        while block := file.read(2**24):
            digest.update(block)
    return digest.hexdigest() == etag


def fetch(request: dict[str, Any], name: str, folder: Path) -> None:
    repo, commit, size = request["repo"], request["commit"], request["files"][name]
    url = hf_hub_url(repo, name, revision=commit)
    etag = get_hf_file_metadata(url, retry_on_errors=True).etag or ""
    path, partial = folder / name, folder / f"{name}.partial"
    if path.exists():
        if path.stat().st_size == size and matches(path, etag):
            return
        path.unlink()
    path.parent.mkdir(parents=True, exist_ok=True)
    if size > constants.MAX_HTTP_DOWNLOAD_SIZE:  # the hub serves these only through Xet
        hf_hub_download(repo, name, revision=commit, local_dir=folder)
        return
    # hf_hub_download would throw away what an interrupted run had fetched.
    with partial.open("ab") as file:
        if file.tell() > size:
            file.seek(file.truncate(0))
        http_get(url, file, resume_size=file.tell(), expected_size=size, headers=build_hf_headers())
    if not matches(partial, etag):
        partial.unlink()
        raise ValueError(f"{name} does not match its checksum on the hub, and was deleted")
    partial.rename(path)


def show_progress(folder: Path, total: int) -> None:
    while True:
        time.sleep(2)
        try:
            done = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        except FileNotFoundError:  # renamed meanwhile
            continue
        print(f"{done / 2**30:.2f} of {total / 2**30:.2f} GiB", flush=True)


def main(request_file: str, folder: Path) -> None:
    request = json.loads(Path(request_file).read_text(encoding="utf-8"))
    threading.Thread(target=show_progress, args=(folder, sum(request["files"].values())), daemon=True).start()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: fetch(request, name, folder), request["files"]))


if __name__ == "__main__":
    try:
        main(sys.argv[1], Path(sys.argv[2]))
    except Exception as error:
        print("error:", *str(error).split(), flush=True)
        os._exit(1)
