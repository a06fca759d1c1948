"""The files that may be read: the input, and what lies in or below its folder."""

from __future__ import annotations

import contextlib
import json
import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .._types.problems import BadInput
from .words import Line, Word

LARGEST = 2**18
_MOST_FILES = 500
_MOST_LINES = 10_000
_NOT_ENTERED = ("node_modules", "__pycache__", "venv", "site-packages")


class File(NamedTuple):
    name: str  # its path below the folder
    text: str
    start: Line


class Files:
    def __init__(self, source: Path) -> None:
        self.root, self.named = (source, "") if os.path.isdir(source) else (source.parent, source.name)

    def read(self, name: str) -> File:
        path = self.root / name
        try:
            with path.open("rb") as file:
                content = file.read(LARGEST + 1)
        except (OSError, ValueError) as failure:
            cause = getattr(failure, "strerror", failure)
            raise BadInput(f"Cannot read {path}: {cause}. Correct `llm_adopt_from`, or the file's mode.") from None
        if len(content) > LARGEST:
            raise BadInput(f"{path} is larger than {LARGEST >> 10} KiB. Copy its launch commands into a smaller file.")
        text = content.decode(json.detect_encoding(content), errors="replace")
        if len(text.splitlines()) > _MOST_LINES:
            raise BadInput(f"{path} has over {_MOST_LINES} lines. Copy its launch commands into a smaller file.")
        if "\0" in text:
            raise BadInput(f"{path} holds null bytes, so it is not text. Name a launch file, or take them out.")
        return File(name, text.replace("\r\n", "\n").replace("\r", "\n"), Line("" if name == self.named else name, 1))

    def has(self, name: str) -> bool:
        return not name.startswith(("/", "../")) and os.path.isfile(self.root / name)

    def is_script(self, name: str) -> bool:
        """Of a file that may as well be a program."""
        with contextlib.suppress(BadInput):
            return bool(re.match(r"#!.*\b(ba|da|z)?sh\b", self.read(name).text))
        return False

    def inside(self, folder: str) -> list[str]:
        return sorted(os.listdir(self.root / folder)) if os.path.isdir(self.root / folder) else []

    def every_name(self) -> Iterator[str]:
        count = 0
        for folder, folders, names in os.walk(self.root, onerror=_cannot_list):
            folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _NOT_ENTERED)
            if (count := count + len(folders) + len(names)) > _MOST_FILES:
                raise BadInput(f"{self.root} holds over {_MOST_FILES} files. Copy the launch files to a new folder.")
            paths = (posixpath.relpath(posixpath.join(folder, name), self.root) for name in sorted(names))
            yield from filter(self.has, paths)


def _cannot_list(failure: OSError) -> None:
    raise BadInput(f"Cannot read {failure.filename}: {failure.strerror}. Correct its mode, or move it away.")


def continued_lines(file: File) -> Iterator[list[Word]]:
    """In units and Dockerfiles, a comment does not end a continued line."""
    pieces = []
    for at, line in enumerate(map(str.strip, file.text.split("\n"))):
        if not line.startswith(("#", ";")):
            pieces.append(Word(line.removesuffix("\\"), file.start.plus(at)))
            if not line.endswith("\\"):
                yield pieces
                pieces = []
    if pieces:
        yield pieces
