"""From launch files to the inventory's text."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._config.models import parse_specs
from .._config.options import engine_options
from .._engines import BUILT_IN
from .._types.problems import BadInput
from .engines import COMMANDS
from .entry import Entry
from .flags import without_secrets
from .sources import read_source
from .words import Note
from .writing import inventory, one_line

_LABELS = {"hazard": "Hazard", "unresolved": "TO DO", "secret": "Secret", "changed": "Changed"}


@dataclass(frozen=True)
class Adoption:
    text: str
    names: list[str]
    notes: list[str]


def adopt(source: Path, target: Path | None = None) -> Adoption:
    """`source` is a file or a folder. `target` is not read, though it may lie in that folder."""
    adopted, name = read_source(source, target), source.absolute().name
    entries, notes = adopted.entries, adopted.notes
    if not entries:
        commands = " nor ".join(f"`{command}`" for command in COMMANDS)
        message = f"{name} starts neither {commands}. Name the file that does, or its folder."
        raise BadInput(" ".join([message, *_sentences(notes)]))
    _tell_apart(entries)
    for entry in entries:
        entry.notes += _check(entry)
    text = inventory([f"Adopted from {name}.", *_sentences(notes)], [(_sentences(e.notes), e.keys) for e in entries])
    every_note = [*notes, *(note for entry in entries for note in entry.notes)]
    return Adoption(text, [entry.keys["name"] for entry in entries], _sentences(every_note))


def _tell_apart(entries: Sequence[Entry]) -> None:
    for earlier, later in itertools.combinations(
        sorted(entries, key=lambda entry: entry.keys.get("state") == "stopped"), 2
    ):
        ours, theirs = later.keys, earlier.keys
        if shared := [name for name in ours.get("served_names", []) if name in theirs.get("served_names", [])]:
            text = f"The server of {earlier.line} also answers to `{shared[0]}`. Only the port tells them apart."
            later.notes.append(Note(later.line, "hazard", text))
        if "port" in ours and ours["port"] == theirs.get("port"):
            text = f"The server of {earlier.line} has port {ours.pop('port')} too. The plan gives this a free one."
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
    specs, problems = parse_specs([entry.keys])
    complaints = [problem.message for problem in problems if "`model`" not in problem.message]
    for spec in specs:
        try:
            engine_options(spec, next(row for row in BUILT_IN if row.engine == spec.engine))
        except BadInput as mistake:
            complaints.append(mistake.message)
    if "listen" in entry.keys and not re.match(r"127\.|::1$|localhost", entry.keys["listen"]) and not entry.has_key:
        yield Note(entry.line, "hazard", "Its port is open to the network with no key. Set `llm_api_key`.")
    if "\ufffd" in str(entry.keys):
        complaints.append("A value holds bytes that are not UTF-8. Save the file as UTF-8, and adopt it again.")
    if isinstance(port := entry.keys.get("port"), int) and port < 1024:
        complaints.append(f"Port {port} is for root, and models run unprivileged. Change it, or use the gateway.")
    yield from (Note(entry.line, "unresolved", complaint) for complaint in complaints)


def _sentences(notes: Sequence[Note]) -> list[str]:
    def place(note: Note) -> str:
        return f", {note.line}" if note.line.number else f", {note.line.file}" if note.line.file else ""

    return [one_line(f"{_LABELS[note.kind]}{place(note)}: {without_secrets(note.text)}") for note in sorted(set(notes))]
