"""CSV files as spreadsheets save them, and as they open them."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._install.packages import require
from .._types.problems import BadInput

_LARGEST = 2**23
_FORMULA = r"'*[-+=@]"
_SAVE = "Save it as CSV in UTF-8."


@dataclass(frozen=True)
class Sheet:
    columns: list[str]  # spelled as our keys are
    rows: dict[int, list[str]]  # by their lines


def read_table(path: Path) -> Sheet:
    """Its head is the first row with a cell `name`, which also tells what parts the cells."""
    text = _text_of(path)
    try:
        found = [_table_in(text, separator) for separator in ",;\t|"]
    except csv.Error as error:
        raise BadInput(f"{path} is no CSV file: {error}. {_SAVE}") from None
    if not (table := max(filter(None, found), key=lambda one: len(one.columns), default=None)):
        raise BadInput(f"{path} has no column `name`. Put that word above the people's names.")
    return table


def table_text(rows: Iterable[Sequence[str]]) -> str:
    """No spreadsheet takes a cell for a formula. Excel reads UTF-8 only after a byte order mark."""
    written = io.StringIO()
    cells = ([f"'{cell}" if re.match(_FORMULA, cell) else cell for cell in row] for row in rows)
    # In quotes, or a spreadsheet that parts cells at `;` would find a formula after one.
    for row in cells:
        csv.writer(written, quoting=csv.QUOTE_ALL if ";" in "".join(row) else csv.QUOTE_MINIMAL).writerow(row)
    return ("" if written.getvalue().isascii() else "\ufeff") + written.getvalue()


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > _LARGEST:
        raise BadInput(f"{path} is larger than {_LARGEST // 2**20} MiB, which is the limit.")
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise BadInput(f"{path} is a spreadsheet's own file. {_SAVE}")
    library = require("charset_normalizer", "charset-normalizer", 3)
    if not (found := library.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()):
        raise BadInput(f"{path} is in an encoding that cannot be told. {_SAVE}")
    return str(found)


def _table_in(text: str, separator: str) -> Sheet | None:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    columns: list[str] = []
    rows = {}
    for row in reader:
        cells = list(map(_cleaned, row))
        names = [re.sub(r"[\s-]+", "_", cell.lower().strip("#*: ")) for cell in cells]
        if not columns:
            columns = names if "name" in names else []
        elif any(cell.strip("`") for cell in cells) and names != columns:  # lists that were joined repeat their head
            rows[reader.line_num] = cells
    return Sheet(columns, rows) if columns else None


def _cleaned(cell: str) -> str:
    text = unicodedata.normalize("NFC", re.sub(r"[^\S\r\n]+", " ", re.sub("[\u200b\ufeff]", "", cell))).strip()
    if match := re.fullmatch(r'="([^"]*)"', text):  # which keeps a number's leading zeros
        return match[1]
    return text[1:] if re.match(f"'{_FORMULA}", text) else text
