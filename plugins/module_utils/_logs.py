"""Finding the line that matters in a long log."""

from __future__ import annotations

import re
import subprocess

from ._runtime.status import FAILURE_PREFIX

_ERROR = re.compile(r"\berror\b|Error\b|Exception\b|\bfailed\b|out of memory|No space left|\bE [a-z]", re.IGNORECASE)
# These follow every failure and say nothing about its cause.
_ECHO = re.compile(r"See root cause above|exiting due to|^gpulab: |cleaning up before exit|Traceback|\braise \w")
_ASIDE = re.compile(r"\b(WARNING|INFO|DEBUG)\b")  # these may quote an error
_EXCEPTION = re.compile(r"\b\w+(Error|Exception): \S|\berror: \S|undefined reference|Killed signal|^E: ")


def journal(*matches: str) -> list[str]:
    subprocess.run(["journalctl", "--sync"], capture_output=True)
    argv = ["journalctl", "--output=cat", "--lines=600", "--quiet", *matches]
    return subprocess.run(argv, capture_output=True, encoding="utf-8", errors="replace").stdout.splitlines()


def last_failure(lines: list[str]) -> str | None:
    """The launcher's last verdict in a unit's log, with the line of that start's engine that explains it."""
    end = max((number for number, line in enumerate(lines) if line.startswith(FAILURE_PREFIX)), default=None)
    if end is None:
        return None
    start = max((number for number, line in enumerate(lines[:end]) if line == "gpulab: Loading the model"), default=-1)
    verdict, cause = lines[end][len(FAILURE_PREFIX) :], causal_line(lines[start + 1 : end])
    return f"{verdict} Its log says: {cause}" if cause and verdict.startswith(("The engine", "It did")) else verdict


def causal_line(lines: list[str]) -> str | None:
    """The first exception or compiler error, as later ones follow from it; else any error; else the last words."""
    telling = [line.strip() for line in lines if line.strip() and not _ECHO.search(line)]
    grave = [line for line in telling if not _ASIDE.search(line)]
    found = list(filter(_EXCEPTION.search, grave)) or list(filter(_ERROR.search, grave)) or telling[-1:]
    return found[0][:600] if found else None
