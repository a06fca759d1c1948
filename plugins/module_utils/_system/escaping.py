"""One function for each place that text is written to. The text arrives there unchanged, or is refused."""

from __future__ import annotations

import re
import shlex
import unicodedata
from typing import Literal, Sequence

from .errors import HostError

DashedValue = Literal["joined", "verbatim", "unknown"]
_PLAIN = re.compile(r"[A-Za-z0-9_./:=,+@-]+")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_LIKE_A_FLAG = re.compile(r"-(?!(\d+|\d*\.\d+)?\Z)", re.ASCII)  # argparse takes a lone dash or a number as a value
# Controls, and what breaks a line or turns its direction. Surrogates stand for bytes that were not UTF-8.
_UNPRINTABLE = ("Cc", "Cf", "Cs", "Zl", "Zp")


class Unescapable(HostError, ValueError):
    def __init__(self, text: str, target: str, cause: str) -> None:
        super().__init__(f"`{printable(text)}` cannot be written into {target}, as {cause}. Rename it.")


def is_valid_text(text: str) -> bool:
    """What systemd takes for UTF-8, without a null byte."""
    return not re.search(r"[\0\ud800-\udfff\ufdd0-\ufdef]", text) and all(ord(c) & 0xFFFE != 0xFFFE for c in text)


def _check(text: str, target: str, *, controls: bool) -> None:
    if not is_valid_text(text):
        raise Unescapable(text, target, "it is not valid UTF-8 text")
    if not controls and _CONTROL.search(text):
        raise Unescapable(text, target, "it holds a line break or another control character")


def unit_word(text: str, kind: Literal["command", "environment", "path", "property"]) -> str:
    """One word of a systemd setting. A `property` is a path for systemd-run, which expands no `%`."""
    is_path = kind in ("path", "property")
    _check(text, "a unit", controls=not is_path)  # settings that take paths know no hex escapes
    if _PLAIN.fullmatch(text) and not (is_path and ":" in text):
        return text
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    escaped = _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", escaped)
    escaped = escaped if kind == "property" else escaped.replace("%", "%%")
    return '"' + (escaped.replace("$", "$$") if kind == "command" else escaped) + '"'


def unit_line(line: str) -> str:
    """Text that systemd does not split into words. It must not run into the next line."""
    _check(line, "a unit", controls=False)
    if line.endswith("\\"):
        raise Unescapable(line, "a unit", "it ends in a backslash")
    return line


def environment_line(name: str, value: str) -> str:
    """For systemd's EnvironmentFile=."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or not is_valid_text(value):
        raise Unescapable(name, "an environment file", "its name or its value is not valid")  # the value may be secret
    if not re.fullmatch(r"""[^\s"'\\]*""", value) or not value.isascii() or not value.isprintable():
        value = '"' + re.sub(r'([\\"$`])', r"\\\1", value) + '"'
    return f"{name}={value}\n"


def flag_words(name: str, values: Sequence[str], first: DashedValue) -> list[str]:
    """A flag and its values, none of which the program can take for another flag.

    `first` is how the program takes a lone value that starts with a dash: after `=`, or as the next word.
    """
    dashed = [value for value in values if _LIKE_A_FLAG.match(value)]
    if not dashed or (len(values) == 1 and first == "verbatim"):
        return [name, *values]
    if len(values) == 1 and first == "joined" and values[0] != "--":
        return [f"{name}={values[0]}"]
    raise Unescapable(dashed[0], f"a command line after `{name}`", "the engine would take it for a flag")


def shell_word(text: str) -> str:
    """For a line that is printed to be pasted, so it is safe on a terminal too."""
    words = []
    for number, piece in enumerate(re.split(r"([\x01-\x08\x0b-\x1f\x7f-\x9f]+)", text)):
        octal = "".join(f"\\{byte:03o}" for byte in piece.encode(errors="replace"))
        words += [f"\"$(printf '{octal}')\"" if number % 2 else shlex.quote(piece)] if piece else []
    return "".join(words) or "''"


def nginx_word(text: str) -> str:
    _check(text, "nginx's configuration", controls=False)
    if "$" in text:
        raise Unescapable(text, "nginx's configuration", "it holds a dollar sign")
    if re.fullmatch(r"[\w./:@\[\]-]+", text, re.ASCII):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def prometheus_label(text: str) -> str:
    escaped = text.encode(errors="replace").decode().replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'


def printable(text: str) -> str:
    """One line for a terminal. What would move its cursor or break the line is shown as Python writes it."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in _UNPRINTABLE else c for c in text)
