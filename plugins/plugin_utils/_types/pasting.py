"""Undoes what forums, editors and chat windows do to a command."""

from __future__ import annotations

import re
from dataclasses import dataclass

DASHES = re.compile("^-?[\u2010-\u2015\u2212][-\u2010-\u2015\u2212]?(?=[A-Za-z])")
CURLY = {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u201e": '"'}
_SPACES = {"\xa0": " ", "\u200b": ""}


@dataclass
class Quoting:
    """Where a reader stands in a command. Text inside straight quotes is left alone."""

    mark: str = ""  # the quote that is open
    pasted: bool = False  # whether it was a curly one

    def straighten(self, line: str, at: int, *, at_word_start: bool) -> tuple[str, int]:
        """What was typed at that position, and how many characters stand for it. A comment gives nothing."""
        character = line[at]
        if character == "\\" and self.mark != "'":
            return line[at : at + 2], 2
        if at_word_start and character == "#":
            return "", len(line[at:].partition("\n")[0])
        if at_word_start and (dashes := DASHES.match(line[at : at + 4])):
            return "--", dashes.end()
        if not self.mark:
            character = _SPACES.get(character, CURLY.get(character, character))
            if character in ("'", '"'):
                self.mark, self.pasted = character, line[at] in CURLY or line[at + 1 : at + 3] == "{\u201c"
            return character, 1
        # Inside double quotes a single one is an apostrophe; inside single quotes, double ones are JSON's.
        if self.pasted and character in CURLY and (self.mark == "'" or CURLY[character] == '"'):
            character = CURLY[character]
        self.mark = "" if character == self.mark else self.mark
        return character, 1
