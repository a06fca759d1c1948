"""The models of llama-swap's config."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from .._engines.base.adopter import whole_number
from .env_files import assignments
from .search import LaunchFinder
from .trees import Table, as_list, lookup, tables, text, words
from .words import Command, Note, Word, joined, split, unset

_FIRST_PORT = 5800


def commands(config: Table, outer: Command, search: LaunchFinder) -> Iterator[Command]:
    models = tables(config.get("models"))
    port, found = whole_number(text(config, "startPort")) or _FIRST_PORT, {}
    for name in sorted(models):  # the order in which it hands out ports
        model, line = models[name], config["models"].lines[name]
        macros = {**_macros(config), **_macros(model), "MODEL_ID": Word(name, line), "PORT": Word(str(port), line)}
        used: set[str] = set()
        launch = _filled(_uncommented(next(iter(words(model.get("cmd"))), Word("", line))), macros, used, search)
        port += "PORT" in used
        env = [_filled(word, macros, set(), search) for word in words(model.get("env"))]
        by_name = lookup(model, "filters", "setParamsByID")
        aliases = [text(alias, "id") or text(alias) for alias in as_list(model.get("aliases"))]
        aliases += [key.replace("${MODEL_ID}", name) for key in by_name] if isinstance(by_name, Table) else []
        message = "llama-swap's `filters` changed the requests, and nothing does here. Put defaults in `args`."
        found[name] = replace(
            outer,
            words=split(_uncommented(launch)) or [launch],
            env={**outer.env, **dict(assignments(env, {}))},
            name=name,
            served_names=list(dict.fromkeys(filter(None, [name, *aliases]))),
            idle_timeout=_seconds(model, "ttl", otherwise=_seconds(config, "globalTTL", otherwise=0)),
            notes=outer.notes
            | ({Note(model.lines["filters"], "unresolved", message)} if "filters" in model else set()),
        )
    search.note(
        config.lines["models"],
        "changed",
        "llama-swap had one port. Here each model has its own, so use the gateway for one address.",
    )
    for key in ("groups", "matrix"):
        if config.get(key):
            fix = "Give `state: started` to one that must never leave."
            search.note(config.lines[key], "changed", f"`{key}` is left out. Models stay loaded while they fit. {fix}")
    if config.get("apiKeys"):
        search.note(config.lines["apiKeys"], "secret", "`apiKeys` is left out. Set `llm_api_key`, from a vault.")
    if config.get("peers"):
        search.note(config.lines["peers"], "changed", "`peers` run on other hosts, and are left out.")
    yield from (found[name] for name in models)


def _seconds(owner: Table, key: str, *, otherwise: int) -> int:
    """As here, 0 means never. -1 leaves it to the default."""
    written = text(owner, key) or ""
    return int(written) if re.fullmatch(r"[0-9]{1,9}", written) else otherwise


def _macros(owner: Table) -> dict[str, Word]:
    macros = owner.get("macros")
    return {name: word for name, word in macros.items() if isinstance(word, Word)} if isinstance(macros, Table) else {}


def _uncommented(word: Word) -> Word:
    return word.but(re.sub(r"(?m)^[ \t]*#.*", "", word.text))


def _filled(word: Word, macros: Mapping[str, Word], used: set[str], search: LaunchFinder) -> Word:
    pieces = []
    for at, piece in enumerate(re.split(r"\$\{([\w.-]+)\}", word.text)):
        search.spend()
        if at % 2 and piece in macros:
            used.add(piece)
            with search.deeper():
                pieces.append(_filled(macros[piece], macros, used, search))
        else:
            pieces.append(unset(piece.removeprefix("env."), word.line) if at % 2 else word.but(piece))
    return search.limited(joined(pieces, word.line))
