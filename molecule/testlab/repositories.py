"""Git repositories on the controller, for builds to fetch."""

import subprocess
from pathlib import Path

from .hosts import ROOT


def git(folder: Path, *words: object) -> str:
    settings = ["user.name=test", "user.email=test@example.org", "protocol.file.allow=always"]
    argv = ["git", "-C", folder, *(word for setting in settings for word in ("-c", setting)), *words]
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder: Path, tag: str, files: dict[str, str]) -> str:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    for words in (["init"], ["add", "."], ["commit", "-m", tag], ["tag", tag]):
        git(folder, *words)
    return git(folder, "rev-parse", "HEAD")


def tiny_fork() -> dict[str, str]:
    folder = ROOT / "tests/slow/tiny_fork"
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def github_with_tiny_fork(folder: Path) -> None:
    """A mirror of GitHub, with the fork as lab/fork at v1.0, and all that its CMake file names."""
    cutlass = commit(folder / "nvidia/cutlass.git", "v4.4.2", {"cutlass.h": ""})
    commit(folder / "vllm-project/FlashMLA", "v1", {"hopper.h": ""})
    attention = folder / "lab/attention.git"
    listed = '[submodule "cutlass"]\npath = csrc/cutlass\nurl = https://github.com/nvidia/cutlass.git\n'
    commit(attention, "first", {".gitmodules": listed})
    for path in ("csrc/composable_kernel", "csrc/cutlass"):
        git(attention, "update-index", "--add", "--cacheinfo", f"160000,{cutlass},{path}")
    git(attention, "commit", "-m", "submodules")
    git(attention, "tag", "v1")
    commit(folder / "lab/fork.git", "v1.0", tiny_fork())
