"""The image that a Dockerfile builds."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Mapping
from dataclasses import replace

from .env_files import assignments
from .files import File, continued_lines
from .images import Image
from .interpolation import interpolate
from .search import LaunchFinder
from .words import Word, joined, split


def built(file: File, search: LaunchFinder, given: Mapping[str, Word], target: str = "") -> Image:
    image, stage, stages = Image(Word("", file.start)), None, dict[str, Image]()
    first_arguments, arguments, has_own_command = dict[str, Word](), dict[str, Word](), False
    for pieces in continued_lines(file):
        whole = joined(pieces, pieces[0].line, " ")
        keyword, rest = [*whole.text.split(None, 1), "", ""][:2]
        keyword, value = keyword.upper(), whole.but(rest)
        variables = first_arguments if keyword == "FROM" else {**arguments, **image.env}
        filled = [interpolate(word, variables, search) for word in split(value)] if keyword in _FILLED else []
        if keyword == "FROM" and (names := [word for word in filled if not word.text.startswith("--")]):
            image, arguments, has_own_command = stages.get(names[0].text, Image(names[0])), {}, False
            stage = names[-1].text if len(names) > 2 else ""
        elif keyword == "ARG":
            (first_arguments if stage is None else arguments).update(
                (name, given.get(name, word)) for name, word in assignments(filled, first_arguments)
            )
        elif keyword == "ENV" and filled:
            if "=" not in filled[0].text:
                filled = [joined([filled[0], joined(filled[1:], whole.line, " ")], whole.line, "=")]
            image = replace(image, env={**image.env, **dict(assignments(filled, {}))})
        elif keyword == "WORKDIR" and filled:
            image = replace(image, folder=posixpath.join(image.folder or "/", filled[0].text))
        elif keyword == "CMD":
            image, has_own_command = replace(image, arguments=_command(value)), True
        elif keyword == "ENTRYPOINT":
            image = replace(image, entrypoint=_command(value), arguments=image.arguments if has_own_command else ())
        if stage:
            stages[stage] = image
    return stages.get(target, image)


_FILLED = ("FROM", "ARG", "ENV", "WORKDIR")


def _command(value: Word) -> list[Word]:
    try:
        if isinstance(items := json.loads(value.text), list):
            return [value.but(str(item).encode(errors="replace").decode()) for item in items]
    except ValueError:
        pass
    if value.text.startswith("-"):
        return split(value)
    return [value.but(text) for text in ("sh", "-c", value.text)]


def is_dockerfile(text: str) -> bool:
    return bool(re.search(r"^(FROM +\S+|(CMD|ENTRYPOINT) +\S)|^(?i:from +\S+[:/]\S+( +as +\S+)?)$", text, re.MULTILINE))
