"""Undoes what forums, editors and chat windows do to a shell script. Each command comes out on one line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ..._types.pasting import CURLY, Quoting
from ..engines import HINT, MENTION
from ..words import Line, Note

_DECORATION = re.compile(r"\s*(([*=_~\u2014-]\s*){3,}|```\w*)\s*")
_GOES_ON = re.compile(r"""--?[A-Za-z]|[12&]?>|&$|['"]?\{\s*\\?\"""")
_IMAGE = re.compile(r"[\w.-]+[/:][\w.:/@-]+(\s|$)")
_PROMPT = re.compile(r"^(\([\w.-]+\) )?(\$|[\w.-]+@[\w.-]+:\S*[$#]) ")
_DOCUMENT = re.compile(r"""(?<!<)<<-?\s*(["'\\]?)([A-Za-z_]\w*)["']?""")
_LOOKED_BACK = 4096


class Document(NamedTuple):
    """A here-document."""

    opened: Line
    text: str
    quoted: bool


@dataclass
class Script:
    text: str = ""
    lines: list[Line] = field(default_factory=list)  # for each character
    notes: list[Note] = field(default_factory=list)
    documents: list[Document] = field(default_factory=list)
    lost_backslashes: bool = False

    def add(self, text: str, line: Line) -> None:
        self.text += text
        self.lines += [line] * len(text)


def repair(source: str, first: Line) -> Iterator[Script]:
    """One for each `#!`."""
    script, quote = Script(), Quoting()
    continued = interrupted = False
    lines, document_end = source.split("\n"), -1
    last_places = {line.strip(): at for at, line in enumerate(lines)}
    for at, line in enumerate(lines):
        if at <= document_end:
            continue
        number = first.plus(at)
        if line.startswith("#!/") and script.text and not quote.mark:
            yield script
            script, continued = Script(), False
        line = re.sub(r"`\s*#[^`]*`", "", line)  # the one kind of comment that may stand before a backslash
        if quote.mark:
            script.add("" if continued else "\n", number)
            text, continued = _clean(line, quote)
        else:
            text, ends_in_backslash = _clean("" if _DECORATION.fullmatch(line) else _PROMPT.sub("", line), quote)
            if not (text := text.lstrip()):
                interrupted = continued and (interrupted or line.lstrip().startswith("#"))
                continued = continued and bool(line.strip())
                continue
            before = script.text[script.text.rfind("\n") + 1 :][-_LOOKED_BACK:].rstrip()
            joined = continued or _lost_its_backslash(before, text)
            script.lost_backslashes |= joined and not continued and "(" not in before and bool(MENTION.search(before))
            if joined and interrupted:
                message = "A comment above cuts this command short in a real shell. It is read as if it did not."
                script.notes.append(Note(number, "hazard", message))
            script.add(" " if joined else "\n", number)
            continued, interrupted = ends_in_backslash, False
        if not quote.mark and (opening := _DOCUMENT.search(text)) and last_places.get(opening[2], 0) > at:
            document_end = next(end for end in range(at + 1, len(lines)) if lines[end].strip() == opening[2])
            text, body = text.replace(opening[0], ""), "\n".join(lines[at + 1 : document_end])
            if re.search(HINT, body, re.IGNORECASE):
                script.documents.append(Document(number, body, bool(opening[1])))
        script.add(text, number)
    if script.text:
        yield script


def _lost_its_backslash(before: str, text: str) -> bool:
    if re.fullmatch(r"[^\s()]+( *\| *[^\s()]+)*\).*", text):  # a pattern of a `case`
        return False
    in_docker = re.search(r"\b(docker|podman) run\b|^--?[a-z]", before) and _IMAGE.match(text)
    return bool(before) and before[-1] not in "&;" and bool(_GOES_ON.match(text) or in_docker)


def _clean(line: str, quote: Quoting) -> tuple[str, bool]:
    """Without its comment, and whether it ends in a backslash."""
    text, at = "", 0
    while at < len(line):
        at_word_start = not quote.mark and (not text or text[-1].isspace())
        escapes, rest = line[at] == "\\" and quote.mark != "'", line[at + 1 :]
        if escapes and (not rest.strip() or (at_word_start and rest.lstrip().startswith("#"))):
            return text, True
        if escapes and at_word_start and rest[0].isspace():
            typed, step = " ", 2
        elif not quote.mark and CURLY.get(line[at], line[at]) == "'" and _is_apostrophe(text, rest):
            typed, step = "", 1
        else:
            typed, step = quote.straighten(line, at, at_word_start=at_word_start)
        text, at = text + typed, at + step
    return text, False


def _is_apostrophe(before: str, after: str) -> bool:
    """In a sentence that was pasted along."""
    return before[-1:].isalpha() and not re.search("['\u2019]", after)
