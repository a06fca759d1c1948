"""Files of `NAME=value` lines. Compose, docker and systemd each read them in a way of their own."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from .escapes import unescape
from .files import File
from .interpolation import interpolate
from .search import LaunchFinder
from .words import Word, part_of, unset

_COMPOSE = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*[=:](?:[ \t]*(?:'((?:\\'|[^'])*)'|"((?:\\.|[^"\\])*)")|(.*))""",
    re.MULTILINE,
)
_SYSTEMD = re.compile(
    r"""^[ \t]*(export[ \t]+)?(\w+)[ \t]*=[ \t]*(?:'([^']*)'|"((?:\\[\s\S]|[^"\\])*)")?((?:\\\n|.)*)""", re.MULTILINE
)


def assignments(entries: Sequence[Word], outside: Mapping[str, Word]) -> Iterator[tuple[str, Word]]:
    """A name with no value takes the one that it has outside."""
    for entry in entries:
        name, has_value, value = entry.text.partition("=")
        yield name, part_of(entry, value) if has_value else outside.get(name, unset(name, entry.line))


def for_docker(file: File, outside: Mapping[str, Word]) -> dict[str, Word]:
    """Quotes and dollars are part of the value."""
    lines = [Word(text.lstrip(), file.start.plus(at)) for at, text in enumerate(file.text.split("\n"))]
    return dict(assignments([line for line in lines if re.match(r"[\w.-]+(=|$)", line.text)], outside))


def for_compose(file: File, outside: Mapping[str, Word], search: LaunchFinder) -> dict[str, Word]:
    variables: dict[str, Word] = {}
    for found, word in _entries(_COMPOSE, file, search):
        name, single, double, bare = found.groups()
        if single is not None:
            variables[name] = word.but(single.replace("\\'", "'"))
        else:
            text = re.split(r"\s#", bare)[0].strip() if double is None else unescape(double.replace("\\$", "$$"))
            variables[name] = interpolate(word.but(text), {**variables, **outside} if "$" in text else {}, search)
    return variables


def for_systemd(file: File, search: LaunchFinder) -> dict[str, Word]:
    """It expands nothing, and knows no comment after a value."""
    variables: dict[str, Word] = {}
    for found, word in _entries(_SYSTEMD, file, search):
        export, name, single, double, bare = found.groups()
        if export:
            search.note(word.line, "hazard", f"systemd skips a line that starts with `export`, so `{name}` is not set.")
            continue
        quoted = single or re.sub(r'\\(?:\n|(["\\`$]))', r"\1", double or "")
        variables[name] = word.but(quoted + re.sub(r"\\(?:\n|(.))", r"\1", bare).strip())
    return variables


def _entries(form: re.Pattern[str], file: File, search: LaunchFinder) -> Iterator[tuple[re.Match[str], Word]]:
    line, at = file.start, 0
    for found in form.finditer(file.text):
        search.spend()
        line, at = line.plus(file.text.count("\n", at, found.start())), found.start()
        yield found, Word("", line)
