"""From a file's text to the inventory's."""

from __future__ import annotations

import itertools
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from .._engines.table import BUILT_IN
from .._problems import BadInput
from .._wishes.request import read_request
from .._wishes.wish import parse_wishes
from .entry import Entry, read_entry
from .formats import ReadBeside, commands_in
from .launches import launches
from .words import Note

_LABELS = {"hazard": "Hazard", "unresolved": "TO DO", "secret": "Secret", "changed": "Changed"}


@dataclass(frozen=True)
class Adoption:
    text: str
    names: list[str]
    notes: list[str]


def adopt(source: str, name: str, beside: ReadBeside) -> Adoption:
    notes: list[Note] = []
    try:
        commands = commands_in(source.replace("\r\n", "\n").replace("\r", "\n"), name, beside, notes)
        entries = [read_entry(*launch, beside) for command in commands for launch in launches(command, notes)]
    except yaml.YAMLError as failure:  # without its text, which quotes the line
        line = mark.line + 1 if (mark := getattr(failure, "problem_mark", None)) else 1
        raise BadInput(f"Line {line} of {name} is not YAML. Check its indentation and quotes.") from None
    except RecursionError:
        raise BadInput(f"{name} is nested too deeply. Adopt the launch commands alone.") from None
    if not entries:
        raise BadInput(" ".join([f"{name} starts neither `vllm serve` nor `llama-server`.", *_sentences(notes)]))
    _tell_apart(entries)
    for entry in entries:
        entry.notes += _check(entry)
    lines = [*_comments([f"Adopted from {name}.", *_sentences(notes)], ""), "llm_models:"]
    for entry in entries:
        body = yaml.dump([entry.keys], Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10**6)
        lines += [*_comments(_sentences(entry.notes), "  "), textwrap.indent(body, "  ")]
    every_note = [*notes, *(note for entry in entries for note in entry.notes)]
    return Adoption("\n".join(["---", *lines]), [entry.keys["name"] for entry in entries], _sentences(every_note))


def _tell_apart(entries: Sequence[Entry]) -> None:
    for earlier, later in itertools.combinations(entries, 2):
        ours, theirs = later.keys, earlier.keys
        if shared := [name for name in ours.get("served_names", []) if name in theirs.get("served_names", [])]:
            text = f"The server of line {earlier.line} also answers to `{shared[0]}`. Only the port tells them apart."
            later.notes.append(Note(later.line, "hazard", text))
        if "port" in ours and ours["port"] == theirs.get("port"):
            text = f"The server of line {earlier.line} has port {ours.pop('port')} too. The plan gives this a free one."
            later.notes.append(Note(later.line, "hazard", text))
    taken: set[str] = set()
    for entry in entries:
        name = entry.keys["name"]
        choices = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
        entry.keys["name"] = next(choice for choice in choices if choice not in taken)
        taken.add(entry.keys["name"])
        if entry.keys.get("served_names") == [entry.keys["name"]]:
            del entry.keys["served_names"]


def _check(entry: Entry) -> Iterator[Note]:
    """As the plan will read it."""
    wishes, problems = parse_wishes([entry.keys])
    complaints = [problem.message for problem in problems if "`model`" not in problem.message]
    for wish in wishes:
        try:
            read_request(wish, next(row for row in BUILT_IN if row.engine == wish.engine))
        except BadInput as mistake:
            complaints.append(mistake.message)
    if "listen" in entry.keys and not re.match(r"127\.|::1$|localhost", entry.keys["listen"]) and not entry.has_key:
        yield Note(entry.line, "hazard", "Its port is open to the network with no key. Set `llm_api_key`.")
    if isinstance(port := entry.keys.get("port"), int) and port < 1024:
        complaints.append(f"Port {port} is for root, and models run unprivileged. Change it, or use the gateway.")
    yield from (Note(entry.line, "unresolved", complaint) for complaint in complaints)


def _sentences(notes: Sequence[Note]) -> list[str]:
    return [f"{_LABELS[note.kind]}, line {note.line}: {note.text}" for note in sorted(set(notes))]


def _comments(sentences: Sequence[str], indent: str) -> Iterator[str]:
    for sentence in sentences:
        printable = "".join(character if character.isprintable() else " " for character in sentence)
        yield from textwrap.wrap(printable, 120, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}#   ")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        is_template = any(start in text for start in ("{{", "{%", "{#"))
        style = None if text.isprintable() else '"'
        return self.represent_scalar("!unsafe" if is_template else "tag:yaml.org,2002:str", text, style)

    def represent_items(self, items: list[Any]) -> yaml.Node:
        return self.represent_sequence("tag:yaml.org,2002:seq", items, not any(isinstance(i, dict) for i in items))


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(list, _Dumper.represent_items)
