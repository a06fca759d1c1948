"""Undoes what forums, editors and chat windows do to a shell script. Each command comes out on one line."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from .._wishes.args import CURLY, DASHES
from .words import Note

_DECORATION = re.compile(r"\s*(([*=_~\u2014-]\s*){3,}|```\w*)\s*")
_GOES_ON = re.compile(r"""--?[A-Za-z]|[12&]?>|&$|['"]?\{\s*\\?\"""")
_IMAGE = re.compile(r"[\w.-]+[/:][\w.:/@-]+(\s|$)")


@dataclass
class Script:
    text: str = ""
    lines: list[int] = field(default_factory=list)  # for each character
    notes: list[Note] = field(default_factory=list)

    def add(self, text: str, line: int) -> None:
        self.text += text
        self.lines += [line] * len(text)


@dataclass
class _Quote:
    mark: str = ""
    pasted: bool = False


def repair(source: str, first_line: int = 1) -> Script:
    script, quote = Script(), _Quote()
    continued = interrupted = False
    document_end = None
    for number, line in enumerate(source.split("\n"), first_line):
        if document_end:
            document_end = None if line.strip() == document_end else document_end
            if re.search(r"vllm|llama-server", line):
                script.notes.append(Note(number, "unresolved", "A here-document is not read. Adopt its text alone."))
            continue
        line = re.sub(r"`#[^`]*`", "", line)  # the one kind of comment that may stand before a backslash
        if quote.mark:
            script.add(" " if continued else "\n", number)
            text, continued = _clean(line, quote)
        else:
            text, ends_in_backslash = _clean("" if _DECORATION.fullmatch(line) else re.sub(r"^\$ ", "", line), quote)
            if not (text := text.lstrip()):
                interrupted = continued and (interrupted or line.lstrip().startswith("#"))
                continued = continued and bool(line.strip())
                continue
            joined = continued or _lost_its_backslash(script.text.rpartition("\n")[2].rstrip(), text)
            if joined and interrupted:
                message = "A comment above cuts this command short in a real shell. It is read as if it did not."
                script.notes.append(Note(number, "hazard", message))
            script.add(" " if joined else "\n", number)
            continued, interrupted = ends_in_backslash, False
        if not quote.mark and (document := re.search(r"""(?<!<)<<-?\s*["']?([A-Za-z_]\w*)["']?""", text)):
            document_end, text = document[1], text.replace(document[0], "")
        script.add(text, number)
    return script


def _lost_its_backslash(before: str, text: str) -> bool:
    in_docker = re.search(r"\b(docker|podman) run\b", before) and _IMAGE.match(text)
    return bool(before) and before[-1] not in "&;" and bool(_GOES_ON.match(text) or in_docker)


def _clean(line: str, quote: _Quote) -> tuple[str, bool]:
    """Without its comment, and whether it ends in a backslash. Text inside straight quotes is left alone."""
    text, at = "", 0
    while at < len(line):
        character, step = line[at], 1
        at_word_start = not quote.mark and (not text or text[-1].isspace())
        if character == "\\" and quote.mark != "'":
            if not line[at + 1 :].strip() or (at_word_start and line[at + 1 :].lstrip().startswith("#")):
                return text, True
            character, step = " " if at_word_start and line[at + 1].isspace() else line[at : at + 2], 2
        elif at_word_start and character == "#":
            break
        elif at_word_start and (dashes := DASHES.match(line[at : at + 4])):
            character, step = "--", dashes.end()
        elif not quote.mark:
            character = {"\xa0": " ", "\u200b": ""}.get(character, CURLY.get(character, character))
            is_apostrophe = character == "'" and text[-1:].isalpha() and not re.search("['\u2019]", line[at + 1 :])
            if is_apostrophe:  # in a sentence that was pasted along
                character = ""
            elif character in ("'", '"'):
                quote.mark, quote.pasted = character, line[at] in CURLY or line[at + 1 : at + 3] == "{\u201c"
        else:
            if quote.pasted and character in CURLY and (quote.mark == "'" or CURLY[character] == '"'):
                character = CURLY[character]
            quote.mark = "" if character == quote.mark else quote.mark
        text, at = text + character, at + step
    return text, False
