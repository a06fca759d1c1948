"""What `$(...)` gives, for the few commands whose output follows from their words."""

from __future__ import annotations

import posixpath
import re

from ..._engines.base.adopter import whole_number
from .. import env_files
from ..search import LaunchFinder
from ..words import Word, joined
from .scope import Scope


def output_of(command: list[Word], scope: Scope, search: LaunchFinder) -> Word | None:
    texts = [word.text for word in command]
    if re.fullmatch(
        r"(cat|e?grep -\w*v\w* \S*#\S*) \S+( \| e?grep -\w*v\w* \S*[#$]\S*)*( \| xargs.*)?", " ".join(texts)
    ):
        return _assignments(command[1 if texts[0] == "cat" else 3], search)
    if not command or any(word.unknown or re.search(r"[|;&<>]", word.text) for word in command):
        return None
    match texts:
        case ["pwd"]:
            return scope.get("PWD")
        case ["which", program] | ["command", "-v", program]:
            return command[0].but(program)
        case ["dirname", path]:
            return command[0].but(posixpath.dirname(path.rstrip("/")) or ".")
        case ["basename", path, *suffix] if len(suffix) < 2 and not path.startswith("-"):
            return command[0].but(posixpath.basename(path.rstrip("/")).removesuffix("".join(suffix)))
        case ["echo", first, *_] if not re.fullmatch(r"-[neE]+", first):
            return joined(command[1:], command[0].line, " ")
        case ["seq", *limits]:
            return _sequence(command[0], limits, search)
    return None


def _assignments(path: Word, search: LaunchFinder) -> Word | None:
    """As in `export $(grep -v '^#' .env | xargs)`. No other file's text comes in, as it may be a key."""
    file = search.beside(path, needed=False) if "env" in posixpath.basename(path.text) else None
    variables = env_files.for_compose(file, {}, search) if file else {}
    return joined((v.but(f"{name}={v.text}") for name, v in variables.items()), path.line, " ") if variables else None


def _sequence(program: Word, limits: list[str], search: LaunchFinder) -> Word | None:
    separator = " "
    if limits and limits[0].startswith("-s"):
        separator, limits = (limits[0][2:], limits[1:]) if limits[0][2:] else ("".join(limits[1:2]), limits[2:])
    numbers = [number for limit in limits if (number := whole_number(limit)) is not None]
    if len(numbers) != len(limits) or not 1 <= len(numbers) <= 3 or numbers[1:-1] == [0]:
        return None
    counted = range(numbers[0] if numbers[1:] else 1, numbers[-1] + 1, numbers[1] if numbers[2:] else 1)
    search.spend(len(counted) * len(separator) >> 2)
    return program.but(separator.join(map(str, counted)))
