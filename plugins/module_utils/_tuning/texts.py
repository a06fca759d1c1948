"""Real prose and code, which every host has: Python's reference manual, and this package's own source.

Speculation gains nothing on random tokens and too much on repeated ones, so each request gets the next passage.
"""

from __future__ import annotations

import itertools
from pathlib import Path
from pydoc_data.topics import topics
from typing import Iterable, Iterator


def prose(characters: int) -> Iterator[str]:
    paragraphs = (" ".join(part.split()) for _, text in sorted(topics.items()) for part in text.split("\n\n"))
    return _passages(
        dict.fromkeys(f"{one}\n\n" for one in paragraphs if len(one) > 200 and "::=" not in one), characters
    )


def code(characters: int) -> Iterator[str]:
    texts = (path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parents[1].glob("*/*.py")))
    bodies = (text[text.index("\ndef ") + 1 :] for text in texts if "\ndef " in text)
    return _passages([line for body in bodies for line in body.splitlines(keepends=True)], characters)


def _passages(pieces: Iterable[str], size: int) -> Iterator[str]:
    passage = ""
    for piece in itertools.cycle(pieces):
        passage += piece
        if len(passage) >= size:
            yield passage[: size + 80]
            passage = ""
