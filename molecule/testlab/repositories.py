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
