"""Tells a file's format by its content, and finds its launches."""

from __future__ import annotations

import re
import textwrap
from dataclasses import replace
from typing import Any

from . import compose, config_files, dockerfile, images, pods, swap, systemd
from .engines import COMMANDS, HINT, MENTION
from .files import File
from .launches import Finder
from .search import FoundLaunch, LaunchFinder, Skip
from .trees import NotYaml, Table, documents, tables, words
from .unit_files import units
from .words import Command, ContainerOptions, Word

_WRITES_FILES = re.compile(r"^[ \t]*(sudo )?(cat|tee|install|bash)\b.*<<", re.MULTILINE)
_UNIT = re.compile(r"^[ \t]*(\[(Service|Container)\]|ExecStart[ \t]*=)", re.MULTILINE)
_YAML = re.compile(r"^[ \t]*((services|containers|models|include):[ \t]*(#.*)?$|(image|command|cmd): )", re.MULTILINE)
_LAUNCH_LINE = re.compile(rf"\s*(\S*/)?({'|'.join(map(re.escape, COMMANDS))}|docker run) ")
_FENCED = re.compile(r"^[ \t]*```.*\n((?:.*\n)*?)[ \t]*```", re.MULTILINE)


def read(file: File, search: LaunchFinder) -> None:
    finder = Finder(search)
    blocks = [] if file.text.startswith("#!") else list(_FENCED.finditer(file.text))
    if any(re.search(f"{HINT}|--model|model:", block[1]) for block in blocks):
        # A page with its prose. The blocks of shell make one script, as a reader would type them in turn.
        lines = [""] * (file.text.count("\n") + 1)
        for block in blocks:
            at, text = file.text.count("\n", 0, block.start(1)), textwrap.dedent(block[1])
            if not _structured(File("", text, file.start.plus(at)), finder, search):
                lines[at : at + text.count("\n")] = text.split("\n")[:-1]
        for at, line in enumerate(_FENCED.sub(lambda block: "\n" * block[0].count("\n"), file.text).split("\n")):
            if _LAUNCH_LINE.match(line):
                search.note(file.start.plus(at), "unresolved", "This stands outside the code blocks, and is not read.")
        finder.script(Word("\n".join(lines), file.start), Command([]))
    elif not _structured(file, finder, search):
        finder.script(Word(file.text, file.start), Command([]))
    _here_documents(search)


def _here_documents(search: LaunchFinder) -> None:
    """What a script writes may be a copy of what it starts, so it counts only where nothing else is started."""
    waiting, search.found.documents = dict.fromkeys(search.found.documents), []
    for document in waiting:
        with search.deeper(), search.apart() as found:
            try:
                read(document, search)
            except NotYaml as mistake:
                search.note(mistake.line, "unresolved", "This here-document is not YAML, and is not read.")
        skip = Skip(document.start.plus(-1), "it stands in a here-document")
        found.launches = [replace(launch, skip=skip) for launch in found.launches]
        found.notes = found.notes if found.launches or MENTION.search(document.text) else []
        search.found.add(found)


def _structured(file: File, finder: Finder, search: LaunchFinder) -> bool:
    """Whether it is anything but shell."""
    is_named_yaml = file.name.endswith((".yml", ".yaml"))
    if file.text.startswith("#!"):
        return False
    if _UNIT.search(file.text) and not _WRITES_FILES.search(file.text) and not is_named_yaml:
        for unit in units(file, search):
            finder.container(*systemd.commands(unit, search))
        return True
    try:
        with search.apart() as found:
            trees = documents(file, search) if re.search(r'": ?|:\s|- +"?--', file.text) else []
    except NotYaml:
        if (is_named_yaml or _YAML.search(file.text)) and not _WRITES_FILES.search(file.text):
            raise
        trees = []
    if sum(_yaml(tree, file, finder, search) for tree in trees):
        search.found.add(found)
        return True
    if dockerfile.is_dockerfile(file.text) and not re.search(r"^(sudo )?(cat|tee)\b.*<<", file.text, re.MULTILINE):
        finder.container(
            images.started(dockerfile.built(file, search, {}), None, Command([], container=ContainerOptions()))
        )
        return True
    if any(tables(tree) or isinstance(tree, list) for tree in trees) and MENTION.search(file.text):
        message = "This YAML is of no format that is known here. Only its lines of shell are read: check the result."
        search.note(file.start, "unresolved", message)
    return False


def _yaml(tree: Any, file: File, finder: Finder, search: LaunchFinder) -> bool:
    if isinstance(tree, list) and tree and all(isinstance(item, Table) and "image" in item for item in tree):
        tree = _under("containers", tree, tree[0])
    if isinstance(tree, list) and any(isinstance(item, Word) and item.text.startswith("--") for item in tree):
        finder.command(Command(words(tree)))
        return True
    if not isinstance(tree, Table):
        return False
    if not {"services", "include", "models"} & tree.keys() and not any(pods.specs(tree)):
        tree = _completed(tree)
    if any("cmd" in model for model in tables(tree.get("models")).values()):
        commands = list(swap.commands(tree, Command([]), search))
    elif isinstance(tree.get("services"), Table) or isinstance(tree.get("include"), list):
        commands = list(compose.commands(file, tree, search))
    elif specs := list(pods.specs(tree)):
        commands = [command for spec in specs for command in pods.commands(spec, search)]
    elif engine := config_files.engine_of(tree):
        search.found.launches.append(FoundLaunch(engine, Command([Word("", tree.line)]), file))
        return True
    else:
        return False
    for command in commands:
        finder.container(command)
    return True


def _completed(tree: Table) -> Table:
    """A fragment gets back the keys that stood above it."""
    for key, signs in (("models", {"cmd"}), ("services", {"image", "command", "entrypoint", "build", "extends"})):
        if any(sign in tree and not isinstance(tree[sign], Table) for sign in signs):
            is_pod = "args" in tree or ("env" in tree and key == "services")
            return _under("containers", [tree], tree) if is_pod else _under(key, _under("", tree, tree), tree)
        if any(signs & entry.keys() for name, entry in tables(tree).items() if not name.startswith("x-")):
            whole, entries = tree.copy(), tree.copy()
            for name in [name for name in tree if name.startswith("x-") or name in ("volumes", "networks", "macros")]:
                del entries[name]
            whole[key], whole.lines[key] = entries, tree.line
            return whole
    return _under("containers", [tree], tree) if isinstance(tree.get("args"), list) else tree


def _under(key: str, value: Any, first: Table) -> Table:
    table = Table(first.line)
    table[key], table.lines[key] = value, first.line
    return table
