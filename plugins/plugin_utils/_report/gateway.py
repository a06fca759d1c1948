"""The plan of a gateway as the playbooks print it."""

from __future__ import annotations

from collections.abc import Sequence

from ...module_utils._cli.tables import wrapped
from ...module_utils._system.escaping import printable
from .._types.problems import Problem
from .table import warning_lines


def render_gateway(name: str, url: str, changes: Sequence[str], problems: Sequence[Problem]) -> str:
    """Without the errors, as for a host."""
    lines = [f"{name}: the gateway, at {url}"]
    to_do = ["To do:", *(line for change in changes for line in wrapped(change, "  - "))]
    blocks = [list(warning_lines(problems))]
    if all(problem.severity != "error" for problem in problems):
        blocks.append(to_do if changes else ["It only follows the hosts' models."])
    for block in filter(None, blocks):
        lines += ["", *(f"  {line}" for line in block)]
    return "\n".join([*map(printable, lines), ""])
