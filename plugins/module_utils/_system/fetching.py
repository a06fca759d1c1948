"""Downloads and checkouts, for hosts and for the controller that makes a bundle."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import shutil
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Mapping

from .files import sha256_of
from .urls import file_name


def bundled_name(source: Mapping[str, str]) -> str:
    """Where a bundle holds this source. A checkout is there as a tar archive."""
    if "git" not in source:
        return f"sources/{source['sha256']}"
    return f"sources/{hashlib.sha256(' '.join([source['git'], source['ref']]).encode()).hexdigest()}"


def download(url: str, path: Path, sha256: str | None, index: str = "") -> None:
    """With the password of the address itself, or that of the package index which named it."""
    parts, origin = urllib.parse.urlsplit(url), urllib.parse.urlsplit(index)
    login, _, place = parts.netloc.rpartition("@")
    if not login and (origin.scheme, origin.netloc.rpartition("@")[2]) == (parts.scheme, place):
        login = origin.netloc.rpartition("@")[0]
    request = urllib.request.Request(parts._replace(netloc=place, scheme=parts.scheme or "file").geturl())
    request.add_header("User-Agent", "gpulab.llm")
    if login:
        secret = urllib.parse.unquote_to_bytes(login if ":" in login else f"{login}:")
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(secret).decode()}")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    try:
        with urllib.request.urlopen(request, timeout=300) as reply, partial.open("wb") as file:
            shutil.copyfileobj(reply, file)
        if sha256 and sha256_of(partial) != sha256:
            raise OSError("it does not match its pinned checksum")
        partial.replace(path)
    except OSError as failure:
        raise OSError(f"{file_name(url)}: {failure}") from None
    finally:
        partial.unlink(missing_ok=True)


def git_settings(github: str | None, copies: Mapping[str, Path]) -> str:
    """They lead git to the mirror, and to these local copies of repositories."""
    places = {"https://github.com/": f"{github}/"} if github else {}
    places.update({url: copy.as_uri() for url, copy in copies.items()})
    lines = [f"[url {json.dumps(new)}]\ninsteadOf = {json.dumps(old)}\n" for old, new in places.items()]
    # git otherwise refuses another user's repository, and a submodule from a local one.
    return "".join(["[safe]\ndirectory = *\n", *lines, *(['[protocol "file"]\nallow = always\n'] if places else [])])


def clone(source: Mapping[str, str], scratch: Path, github: str | None) -> Path:
    tree = scratch / "tree"
    (scratch / "config").write_text("[include]\npath = ~/.gitconfig\n" + git_settings(github, {}))
    environment = {**os.environ, "GIT_CONFIG_GLOBAL": str(scratch / "config"), "GIT_TERMINAL_PROMPT": "0"}
    tree.mkdir()

    def git(folder: Path, *arguments: str) -> str:
        done = subprocess.run(["git", "-C", str(folder), *arguments], env=environment, capture_output=True, text=True)
        if done.returncode:
            raise OSError(f"git {arguments[0]}: {(done.stderr.splitlines() or ['no reason given'])[0]}")
        return done.stdout

    def with_submodules(folder: Path) -> None:
        entries = git(folder, "ls-files", "--stage", "-z").split("\0")
        linked = {entry.partition("\t")[2] for entry in entries if entry.startswith("160000 ")}
        has_list = (folder / ".gitmodules").exists()
        settings = git(folder, "config", "--file=.gitmodules", "--list", "-z").split("\0") if has_list else []
        listed = {value for key, _, value in (line.partition("\n") for line in settings) if key.endswith(".path")}
        for path in sorted(linked - listed):  # git's commands for submodules die on such an entry
            git(folder, "update-index", "--force-remove", "--", path)
        git(folder, "submodule", "update", "--quiet", "--init", "--depth=1")
        for path in sorted(linked & listed):
            if (folder / path / ".git").exists():
                with_submodules(folder / path)

    git(tree, "init", "--quiet")
    git(tree, "remote", "add", "origin", source["git"])
    git(tree, "fetch", "--quiet", "--depth=1", "--no-tags", "--", "origin", source["ref"])
    git(tree, "checkout", "--quiet", "FETCH_HEAD")
    with_submodules(tree)
    return tree
