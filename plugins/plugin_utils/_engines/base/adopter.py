"""What `adopt` asks of an engine, to find its launches in other people's files and to read them."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from ..._types.flags import Flag, FlagTable


class CommandLine(NamedTuple):
    """A command that may start an engine."""

    program: str  # without its folder
    arguments: Sequence[str]
    is_unknown: bool  # the program depends on something that has no value here
    may_be_a_value: bool  # of a wrapper's flag, as in `tmux new -s NAME`


class OfficialImage(NamedTuple):
    folder: str
    env: Mapping[str, str] = {}
    cpu_only: bool = False
    serves: bool = True


class GgufFlags(NamedTuple):
    """How an engine is told to download a GGUF file."""

    url: str
    repository: str
    file: str
    default_quantization: str


class Cards(NamedTuple):
    named: list[str] | None  # None is any, and an empty list is the CPU
    needed: int | None = None  # how many, where none is named


class LaunchFlags(Protocol):
    """The flags of a launch that no key has taken yet. What is left in the end goes into `args`."""

    unknown_flags: list[str]  # left out, as their values are not known here

    def flags(self) -> list[Flag]: ...

    def take(self, name: str) -> object:
        """Takes the flag out."""

    def text(self, name: str) -> str | None:
        """Takes the flag out, and gives its value."""

    def set_text(self, name: str, text: str) -> None: ...

    def add_switch(self, name: str) -> None: ...

    def remark(self, kind: str, text: str) -> None:
        """A note on the whole launch. The kind is hazard, unresolved or changed."""


class Adopter(ABC):
    """`--model`, `--host` and `--port` are taken to mean the same in every engine.

    Patterns are regular expressions as text, so that a plan does not pay for compiling them.
    """

    title: str  # of its server, in messages
    command: Sequence[str]  # as people usually type it, and as an image of it is taken to start it
    default_host: str
    default_port: str

    # Finding a launch
    hint_patterns: Sequence[str] = ()  # a text with one is worth reading
    mention_patterns: Sequence[str] = ()  # a text with one is likely to be a launch
    python_packages: Sequence[str] = ()
    question_flags: Collection[str] = ()  # with one, it prints something and ends
    telling_flags: Collection[str] = ()  # one tells the engine, if most other flags fit too
    typical_flags: Collection[str] = ()  # one makes a command that is not understood worth a note
    weights_suffixes: tuple[str, ...] = ()  # of files that other engines rarely serve

    # Images
    image_patterns: Sequence[str] = ()  # in the names of those that start it
    sure_image_patterns: Sequence[str] = ()  # they count though the name has another server's in it too
    bare_image_patterns: Sequence[str] = ()  # ends of names that are known for images with no `docker run` before them

    # Flags
    key_by_flag: Mapping[str, str] = {}
    config_flag: str | None = None  # it names a YAML file of `flag: value` lines
    list_flag_pattern = ".*"  # of those that take several values by the table, the ones that really do
    file_flag_patterns: Sequence[str] = ()
    adding_flag_patterns: Sequence[str] = ()  # given twice, both count
    route_flags: Collection[str] = ()  # their value looks like a path, and is part of a URL

    # The model
    model_is_positional = False
    takes_hub_ids = False
    answers_to_its_model = False  # as that was typed, where it is given no name
    gguf_flags: GgufFlags | None = None
    router_flags: Sequence[str] = ()  # with one, it serves several models
    flags_defaulting_to_model: Sequence[str] = ()

    # Variables
    variable_prefixes: tuple[str, ...] = ()
    setting_prefixes: tuple[str, ...] = ()  # a script that sets such a variable surely means it for the engine
    flag_prefixes: tuple[str, ...] = ()  # such variables stand for flags
    idle_variables: Mapping[str, str] = {}  # nothing reads them; each with its fix
    replaced_variables: Collection[str] = ()  # our install and its unit see to them

    @abstractmethod
    def flags_begin(self, call: CommandLine) -> int | None:
        """How many arguments come before its own. None where the call does not start it."""

    def may_start(self, call: CommandLine) -> bool:
        """Whether the program may be its server, so that the flags decide."""
        return False

    def official_image(self, name: str, first_argument: str) -> OfficialImage | None:
        return None

    def selects_server(self, image: str, first_argument: str) -> bool:
        """Whether that argument only chooses the server among the image's programs."""
        return first_argument in self.command[1:]

    def flag_of_variable(self, name: str, value: str, table: FlagTable) -> Flag | None:
        """For a name with one of `flag_prefixes`."""
        return None

    def variable_hazard(self, name: str, table: FlagTable) -> str | None:
        """For one that is kept in `env`."""
        return None

    def served_names(self, launch: LaunchFlags) -> list[str]:
        return []

    def cards(self, launch: LaunchFlags, visible: list[str] | None) -> Cards:
        """Those that it uses, of those that it sees."""
        return Cards(visible)

    def derived_keys(self, launch: LaunchFlags, keys: Mapping[str, object]) -> dict[str, object]:
        """Those that follow from several flags. `keys` has those of `key_by_flag`."""
        return {}


def whole_number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else None
