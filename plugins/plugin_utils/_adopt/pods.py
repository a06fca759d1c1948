"""The containers in Kubernetes' objects."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from .images import Image, started
from .search import LaunchFinder
from .trees import Table, as_list, lookup, text, words
from .words import Command, ContainerOptions, Note, Word, joined, unset


def specs(tree: Any) -> Iterator[Table]:
    if isinstance(lookup(tree, "containers"), list):
        yield tree
    elif isinstance(tree, Table | list):
        for item in tree.values() if isinstance(tree, Table) else tree:
            yield from specs(item)


def commands(spec: Table, search: LaunchFinder) -> Iterator[Command]:
    paths = {text(volume, "name"): text(volume, "hostPath", "path") for volume in as_list(spec.get("volumes"))}
    for container in spec["containers"]:
        if not isinstance(container, Table):
            continue
        env: dict[str, Word] = {}
        for entry in (entry for entry in as_list(container.get("env")) if text(entry, "name")):
            value = next(
                iter(words(entry.get("value"))), Word("", entry.line, ("the cluster",) if "valueFrom" in entry else ())
            )
            env[text(entry, "name")] = _filled(value, env, search)
        mounts = {
            text(mount, "mountPath").rstrip("/"): f"{paths[text(mount, 'name')]}/{text(mount, 'subPath')}"
            for mount in as_list(container.get("volumeMounts"))
            if paths.get(text(mount, "name"))
        }
        entrypoint, arguments = (
            [_filled(w, env, search) for w in words(container.get(key))] for key in ("command", "args")
        )
        count = words(lookup(container, "resources", "limits", "nvidia.com/gpu"))
        notes = (
            [Note(container.lines["envFrom"], "unresolved", "`envFrom` is not read.")] if "envFrom" in container else []
        )
        command = Command(
            arguments,
            env,
            text(container, "workingDir") or None,
            text(container, "name") or None,
            ContainerOptions(mounts, None, [word.but(f"count={word.text}") for word in count]),
            notes=frozenset(notes),
        )
        image = next(iter(words(container.get("image"))), Word("", container.line))
        yield started(Image(image), entrypoint or None, command)


def _filled(word: Word, env: Mapping[str, Word], search: LaunchFinder) -> Word:
    """`$(NAME)`. Any other `$(...)` stays, for a shell."""
    pieces = []
    for at, piece in enumerate(re.split(r"(\$\$|\$\([A-Z_][A-Z0-9_]*\)|\$\(\w+\))", word.text)):
        if at % 2 and piece != "$$" and (piece[2:-1] in env or piece.isupper()):
            value = env.get(piece[2:-1])
            pieces.append(search.limited(value) if value and not value.unknown else unset(piece[2:-1], word.line))
        else:
            pieces.append(word.but("$" if at % 2 and piece == "$$" else piece))
    return search.limited(joined(pieces, word.line))
