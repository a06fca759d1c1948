"""Single values, in the forms that people type. Each function takes the key's name, for its message."""

from __future__ import annotations

import datetime
import ipaddress
import math
import posixpath
import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, TypeVar

from ...module_utils._contract.durations import DAY, seconds_in
from ...module_utils._system.escaping import is_valid_text
from .problems import GIB, MIB, BadInput, did_you_mean, listed
from .secrecy import HIDDEN, is_number, shown

T = TypeVar("T")
Parser = Callable[[str, Any], Any]
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_LARGEST = 2**31 - 1


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def kind_of(value: object) -> str:
    """Says what a value is without showing it: it may be a secret in the wrong place."""
    kinds = {bool: "a boolean", int: "a number", float: "a number", str: "text", list: "a list", dict: "a mapping"}
    return "empty" if is_blank(value) else next((n for t, n in kinds.items() if isinstance(value, t)), "a date")


def cannot_be(key: str, value: object) -> str:
    if is_blank(value):
        return f"`{key}` is empty."
    if isinstance(value, Mapping | list):
        return f"`{key}` cannot be {kind_of(value)}."
    if isinstance(value, bool) or is_number(str(value)):
        return f"`{key}` cannot be `{value}`."
    return f"`{key}` cannot have that value."


def unknown_key(typed: object, value: object, known: Collection[str]) -> tuple[str, str]:
    """How to show it, and a hint. In braces, YAML takes `key:sk-1` and any other stray word for a key with no value."""
    name = str(typed)
    start = re.split(r"[\s:=]", name)[0]
    if start != name and start in known:
        return f"{start}{name[len(start)]}{HIDDEN}", f" Put a space after `{start}:`."
    hint = did_you_mean(start.lower(), known)
    return shown(name) if value is not None or did_you_mean(name, known, 0.8) else HIDDEN, hint


def verbatim(key: str, value: str) -> str:
    if not is_valid_text(value):
        raise BadInput(f"`{key}` holds a character that no unit can carry, such as a null byte. Take it out.")
    return value


def text(key: str, value: object) -> str:
    if isinstance(value, int | float | datetime.date):
        reading = f"`{key}` must be text, and YAML read it as {kind_of(value)}. Put it in quotes"
        if isinstance(value, bool) or not is_number(str(value)):
            raise BadInput(f"{reading}.")
        raise BadInput(f'{reading}, as in {key}: "{value}", but with every zero that you typed.')
    if not isinstance(value, str) or not value.strip():
        raise BadInput(f"`{key}` must be text, but is {kind_of(value)}. Give it a value, or take the key out.")
    return verbatim(key, value.strip())


def texts(key: str, value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text(key, item) for item in (value if isinstance(value, list) else [value])))


def mapping(key: str, value: object, known: Collection[str] | None = None) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise BadInput(f"`{key}` must be a mapping of `name: value` lines, but is {kind_of(value)}.")
    for typed, item in value.items():
        if known is not None and typed not in known:
            name, hint = unknown_key(typed, item, known)
            raise BadInput(f"`{key}` has no key `{name}`.{hint} It takes {listed(known)}.")
    return {str(name): item for name, item in value.items()}


def choice(key: str, value: object, options: Collection[str], spellings: Mapping[str, str] | None = None) -> str:
    word = text(key, value).lower()
    word = (spellings or {}).get(word, word)
    if word not in options:
        mistake = f"`{key}` cannot be `{value}`." if did_you_mean(word, options) else cannot_be(key, value)
        raise BadInput(f"{mistake}{did_you_mean(word, options, 0.7)} Use {listed(options, 'or')}.")
    return word


def truth(value: object) -> bool | None:
    return _TRUTHS.get(str(value).strip().lower())


def boolean(key: str, value: object) -> bool:
    if (found := truth(value)) is None:
        raise BadInput(f"{cannot_be(key, value)} Use true or false.")
    return found


def whole_number(key: str, value: object, least: int = 1, most: int = _LARGEST) -> int:
    match = re.fullmatch(r"(-?[0-9]{1,12})(\.0+)?", str(value).strip().replace("_", ""))
    if not match or not least <= int(match[1]) <= most:
        span = f"from {least} to {most}" if most < _LARGEST else f"of {least} or more"
        raise BadInput(f"{cannot_be(key, value)} Use a whole number {span}.")
    return int(match[1])


def number(key: str, value: object, most: float = _LARGEST) -> float:
    try:
        found = float(str(value))
    except ValueError:
        found = math.nan
    if not 0 <= found <= most:
        raise BadInput(f"{cannot_be(key, value)} Use a number from 0 to {most:g}.")
    return found


def scaled(key: str, value: object, most: int = _LARGEST) -> int:
    """As in vLLM, `k` is 1000 and `K` is 1024."""
    written = str(value).strip()
    if re.fullmatch(r"\d{1,3}(,\d{3})+", written):
        written = written.replace(",", "")
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?([kKmMgG]?)", written)
    factors = {"": 1, "k": 10**3, "K": 2**10, "m": 10**6, "M": MIB, "g": 10**9, "G": GIB}
    found = float(match[1]) * factors[match[2]] if match else 0
    if not 1 <= found <= most or (match and not match[2] and found % 1):
        raise BadInput(f"{cannot_be(key, value)} Use a positive whole number, as in 32768 or 32K.")
    return round(found)


def size(key: str, value: object) -> int:
    """Card sizes are binary whatever their label, so GB is GiB."""
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([tgm])i?b?", str(value).strip().lower())
    if not match or float(match[1]) < 0.001:
        raise BadInput(f"{cannot_be(key, value)} Use a size with its unit, as in 20GiB or 512MiB.")
    return int(float(match[1]) * {"t": 1024 * GIB, "g": GIB, "m": MIB}[match[2]])


def seconds(key: str, value: object, least: int = 1) -> int:
    found = _duration(value, "s")
    if found is None or not least <= found <= _LARGEST:
        raise BadInput(
            f"{cannot_be(key, value)} Use seconds from {least} on, or a time with units, as in 90s, 15m, 1h30m or 1d."
        )
    return found


def days(key: str, value: object, most: int) -> int:
    found = _duration(value, "d")
    if not found or found % DAY or found > most * DAY:
        raise BadInput(f"{cannot_be(key, value)} Use whole days from 1 to {most}, as in 90, 90d or 12w.")
    return found // DAY


def _duration(value: object, unit: str) -> int | None:
    """In seconds. `unit` is that of a bare number."""
    bare = re.fullmatch(r"([0-9]+)(\.0+)?", str(value).strip().replace("_", ""))
    return seconds_in(bare[1] + unit if bare else str(value))


def address(key: str, value: object) -> str:
    written = text(key, value).strip("[]").lower()
    try:
        return str(ipaddress.ip_address("127.0.0.1" if written == "localhost" else written))
    except ValueError:
        raise BadInput(
            f"{cannot_be(key, value)} Use an IP address without a port, such as 127.0.0.1, or 0.0.0.0 for all."
        ) from None


def path(key: str, value: object) -> str:
    written = text(key, value)
    if not written.startswith("/"):
        raise BadInput(f"{cannot_be(key, value)} Write the whole path on the host, starting with /.")
    if re.search(r"[\x00-\x1f\x7f]", written):
        raise BadInput(f"`{key}` holds a line break or another control character. Take it out.")
    return posixpath.normpath("/" + written.lstrip("/"))


def optional(entries: Mapping[str, Any], key: str, parser: Callable[[str, Any], T]) -> T | None:
    return parser(key, entries[key]) if key in entries else None


_TYPE_SPELLINGS = {"half": "float16", "fp16": "float16", "f16": "float16", "bf16": "bfloat16"}
_TYPE_SPELLINGS |= dict.fromkeys(("float", "fp32", "f32"), "float32")


def type_name(key: str, value: object) -> str | None:
    word = text(key, value).lower()
    if not re.fullmatch(r"[a-z]{1,12}[0-9]{0,2}(?:[-_][a-z0-9]{1,8}){0,4}", word):
        raise BadInput(f"{cannot_be(key, value)} Name a type as the engine does, such as float16, fp8 or q8_0.")
    return None if word == "auto" else _TYPE_SPELLINGS.get(word, word)


def or_auto(parser: Parser) -> Parser:
    return lambda key, value: None if str(value).strip().lower() == "auto" else parser(key, value)


port = or_auto(partial(whole_number, most=65535))
concurrency = or_auto(partial(whole_number, most=65536))


def is_safe_name(name: object) -> bool:
    """Names from the hub become paths on the host."""
    return isinstance(name, str) and name.isprintable() and not {"", ".", ".."} & set(name.split("/"))
