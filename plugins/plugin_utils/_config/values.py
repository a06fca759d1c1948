"""The parsers of those variables that are more than a number, a switch or a text."""

from __future__ import annotations

import ipaddress
import re
from dataclasses import dataclass
from decimal import Decimal

from ...module_utils._contract.distributions import DRIVER_SOURCES
from ...module_utils._contract.durations import DAY
from .._types import parsers
from .._types.problems import BadInput
from .._types.secrecy import is_number, shown
from .._types.spec import Selector
from .gpus import parse_selectors


@dataclass(frozen=True)
class PowerLimit:
    gpus: tuple[Selector, ...]
    watts: int


def parse_secret(key: str, value: object) -> str:
    # Commas part llama.cpp's keys, and the rest would need quoting in an environment file.
    if not isinstance(value, str) or not re.fullmatch(r"[!-~]+", value.strip()) or re.search(r"""["',\\]""", value):
        raise BadInput(f"`{key}` must be text in ASCII, without spaces, quotes, commas or backslashes, and not empty.")
    return value.strip()


def parse_tokens(key: str, value: object) -> int:
    """A count and no size, so `2M` is two million. Spreadsheets part the thousands, or write 2.00E+06."""
    typed = str(value).strip().lower()
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", typed) or (isinstance(value, float) and value < 1000):
        raise BadInput(f"The dot in `{key}` is ambiguous, as 500.000 may be five hundred. Write it as in 500000.")
    if match := re.fullmatch(r"([1-9]\d{0,2}([,.'_\s\u2019])\d{3}(?:\2\d{3})*)(?:[.,]0{1,2})?", typed):
        typed = re.sub(r"\D", "", match[1])
    factors = {"": 1, "k": 10**3, "m": 10**6, "million": 10**6, "g": 10**9, "b": 10**9, "billion": 10**9}
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{1,6}|,[0-9]{1,2})?(?:e\+?[0-9]{1,2})?) ?([a-z]*)", typed)
    found = Decimal(match[1].replace(",", ".")) * factors.get(match[2], 0) if match else Decimal(0)
    if not 1 <= found <= 10**15 or found % 1:
        raise BadInput(f"{parsers.cannot_be(key, value)} Use a positive whole number, as in 500000 or 2M.")
    return int(found)


def parse_webhook(key: str, value: object) -> str:
    if not (isinstance(value, str) and re.fullmatch(r"https?://[^\s/]+\S*", value.strip()) and value.isascii()):
        raise BadInput(f"`{key}` must be an address that starts with https:// or http://.")
    return value.strip()


def parse_folder(key: str, value: object) -> str:
    folder = parsers.path(key, value)
    if folder == "/":
        raise BadInput(f"`{key}` cannot be /. Name a folder of its own.")
    return folder


def parse_prefix(key: str, value: object) -> str:
    if not re.fullmatch(r"[\w./+-]{2,100}", folder := parse_folder(key, value), re.ASCII):
        raise BadInput(f"`{key}` takes up to 100 letters, digits and `._+-/`: compilers and scripts live under it.")
    return folder


def parse_account(key: str, value: object) -> str:
    name = parsers.text(key, value)
    if name == "root" or not re.fullmatch(r"[a-zA-Z_][\w.-]{0,30}", name, re.ASCII):
        raise BadInput(f"`{key}` cannot be `{shown(name)}`. Name an unprivileged account; it is made if it is missing.")
    return name


def parse_mirrors(key: str, value: object) -> dict[str, str]:
    entries = parsers.mapping(key, value, ("python", "conda", "hub", "github", "nvidia"))
    for name, url in entries.items():
        if not re.fullmatch(r"(https?|file)://[!-~]+", str(url).strip()):
            raise BadInput(f"`{name}` in `{key}` must be an address that starts with https://, http:// or file://.")
    return {name: url.strip().rstrip("/") for name, url in entries.items()}


def parse_words(key: str, value: object) -> tuple[str, ...]:
    """A list, or what `-e` makes of one."""
    if isinstance(value, str):
        value = value.strip("[]").split(",")
    return tuple(_word(key, item) for item in (value if isinstance(value, list) else [value]) if str(item).strip())


def _word(key: str, item: object) -> str:
    return parsers.text(key, str(item).strip(" '\"") if type(item) in (str, int, float) else item)


def parse_networks(key: str, value: object) -> tuple[str, ...]:
    words = [word for item in parse_words(key, value) for word in item.split() if word.lower() != "localhost"]
    return tuple(sorted({_network(key, position, word) for position, word in enumerate(words, 1)}))


def _network(key: str, position: int, word: str) -> str:
    try:
        return str(ipaddress.ip_network(word.strip("[]"), strict=False))
    except ValueError:
        which = f"`{word}`" if is_number(word) else f"entry {position}"
        raise BadInput(
            f"In `{key}`, {which} is no address. Use addresses or networks, as in 10.0.0.0/24, and no names."
        ) from None


def parse_power_limits(key: str, value: object) -> tuple[PowerLimit, ...]:
    limits = []
    for item in value if isinstance(value, list) else [value]:
        entry = parsers.mapping(key, item, ("gpus", "watts"))
        if entry.get("gpus") in (None, []) or "watts" not in entry:
            raise BadInput(f"Each entry of `{key}` needs both its keys, as in {{gpus: RTX 3090, watts: 280}}.")
        watts = parsers.whole_number(f"{key}.watts", re.sub(r"\s*[Ww]$", "", str(entry["watts"])), most=5000)
        limits.append(PowerLimit(parse_selectors(f"{key}.gpus", entry["gpus"]), watts))
    return tuple(limits)


def parse_secrets(key: str, value: object) -> dict[str, str]:
    entries = parsers.mapping(key, value)
    for position, item in enumerate(entries.values(), 1):
        if item is None:  # so its name may be a key
            raise BadInput(f"Entry {position} of `{key}` is empty. Write `MODEL: KEY`, with a space after the colon.")
    return {name: parse_secret(f"{key}.{shown(name)}", item) for name, item in entries.items()}


def parse_folder_or_switch(key: str, value: object) -> str | bool:
    return parsers.text(key, value) if (switch := parsers.truth(value)) is None else switch


def parse_text_or_nothing(key: str, value: object) -> str | None:
    return parsers.text(key, value) if value else None


def parse_port_or_off(key: str, value: object) -> int:
    """Zero for off."""
    return 0 if parsers.truth(value) is False else parsers.whole_number(key, value, most=65535)


def parse_tuning_time(key: str, value: object) -> int:
    if not 60 <= (seconds := parsers.seconds(key, value)) <= DAY:
        raise BadInput(f"`{key}` takes from a minute to a day. Write it with its unit, as in 30m or 2h.")
    return seconds


def parse_branch(key: str, value: object) -> int:
    if not (match := re.fullmatch(r"[rR]?([1-9]\d\d)", str(value).strip())):
        raise BadInput(f"{parsers.cannot_be(key, value)} Name a branch, as in 580. It gets its newest version.")
    return int(match[1])


def parse_source(key: str, value: object) -> str:
    if (source := str(value).strip().lower()) not in DRIVER_SOURCES:
        raise BadInput(f"{parsers.cannot_be(key, value)} Use {' or '.join(DRIVER_SOURCES)}.")
    return source


def or_false(parser: parsers.Parser) -> parsers.Parser:
    """For a variable that has to be turned off on purpose."""
    return lambda key, value: None if str(value).strip().lower() == "false" else parser(key, value)
