"""`redirect_git.py BUILD` writes BUILD/gitconfig, so that a build's own clones come from the mirror or bundle."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from ...._system.fetching import bundled_name, git_settings

_EACH_SUBMODULE = 'echo "$(git config remote.origin.url) $displaypath"'


def git(folder: Path, *arguments: str | Path) -> str:
    return subprocess.check_output(["git", "-C", folder, *arguments], text=True)


def local_copies(bundle: Path, folder: Path) -> dict[str, Path]:
    """One repository for each address, since two checkouts may want different commits of it."""
    copies: dict[str, Path] = {}
    clones = [clone for listing in bundle.glob("clones/*.json") for clone in json.loads(listing.read_text())]
    for number, clone in enumerate(clones):
        with tarfile.open(bundle / bundled_name(clone)) as content:
            content.extractall(folder / str(number), filter="data")
        tree = folder / str(number) / "tree"
        inside = git(tree, "submodule", "--quiet", "foreach", "--recursive", _EACH_SUBMODULE).splitlines()
        for url, path in [(clone["git"], "."), *(line.split(" ", 1) for line in inside)]:
            copy = copies.setdefault(url, folder / f"{len(copies)}.git")
            commit = git(tree / path, "rev-parse", "HEAD").strip()
            named = path == "." and not re.fullmatch(r"[0-9a-f]{7,40}", clone["ref"])
            refs = [f"+HEAD:refs/heads/at-{commit}", *([f"+HEAD:refs/tags/{clone['ref']}"] if named else [])]
            git(folder, "init", "--quiet", "--bare", f"--initial-branch=at-{commit}", copy)
            git(copy, "fetch", "--quiet", "--update-shallow", tree / path, *refs)
    return copies


if __name__ == "__main__":
    build_folder, uploads = Path(sys.argv[1]), os.environ.get("GPULAB_BUNDLE")
    (build_folder / "gitconfig").touch(0o600)  # the mirror's address may hold a password
    (build_folder / "gitconfig").write_text(git_settings(None, {}))
    shutil.rmtree(build_folder / "clones", ignore_errors=True)
    found = local_copies(Path(uploads), build_folder / "clones") if uploads else {}
    (build_folder / "gitconfig").write_text(git_settings(os.environ.get("GPULAB_GITHUB_MIRROR"), found))
