"""Finding the line that holds the cause in a long log, and the fix where we know one."""

from __future__ import annotations

import re
from typing import Sequence

from .._engines import ENGINES_ON_HOST

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
LAST_MOMENTS = 20  # seconds; in a serving engine's log, an error before them is some client's
_ENGINES = ENGINES_ON_HOST.values()
_PREFIX = re.compile("".join(f"(?:{prefix})?" for engine in _ENGINES for prefix in engine.log_prefixes))
_ERROR = re.compile(r"\berror\b|Error\b|Exception\b|\bfailed\b|out of memory|No space left|\bE [a-z]", re.IGNORECASE)
# These follow every failure and say nothing about its cause.
_ECHO = re.compile(
    r"^gpulab: |^==\| |Traceback|(?:^|  )raise \w"  # the last is a traceback's source line, which is indented
    + "".join(f"|{echo}" for engine in _ENGINES for echo in engine.log_echoes)
)
# What loggers put before the level: tags in brackets, the time, and their own name.
_BEFORE_LEVEL = r"(?:\([^()]*\)|\[[^\[\]]*\]|\d[TZ]|[\d\s:.,/|+-])*(?:[A-Za-z_][\w.]* - )?\[?"
# These may quote an error.
_ASIDE = re.compile(
    rf"^{_BEFORE_LEVEL}(?:WARN(?:ING)?|INFO|DEBUG)\b|^[\d. ]*[WID] \S|:\d+ \[\d+\] NCCL INFO "
    r"|^(?![\w.]*(?:Error|Exception): ).*\b[Ww]arning: "
)
# These only say that another program has failed, whose own words come before or after.
_WRAPPER = re.compile(
    r"CalledProcessError|returned non-zero exit status|[Nn]inja build failed|ninja: build stopped|^FAILED: |"
    r"Error building extension|^g?make(?:\[\d+\])?: \*\*\*|subprocess-exited-with-error|Error compiling objects|"
    r"collect2: error: ld returned"
)
_NOT_FOUND = re.compile(r"\bld(?:\.\w+)?: cannot find |: (?:command )?not found$")  # harmless where nothing wraps it
_KILLED = r"(?:^|\d )Killed\b|Killed signal"
_EXCEPTION = re.compile(
    rf"\b\w+(Error|Exception): \S|\berror: \S|undefined reference|^E: |{_KILLED}|Segmentation fault"
    r"|^CMake Error\b|\b(?:nvcc|ptxas|nvlink) (?:fatal|error) +: "
    + "".join(f"|{crash}" for engine in _ENGINES for crash in engine.log_crashes)
)
_FRAME = re.compile(r'\s+File ".*", line \d+')
_RAISED = re.compile(r"[A-Za-z_][\w.]*(: |:?$)")
_GOES_ON = re.compile(r"(validation errors? for \S+|:)$")
_LONGEST = 600

_FIXES = {
    r"no kernel image is available": "This build has no code for the card. Take `variant` out.",
    r"unsupported toolchain": "The driver is older than the engine's compiler. Upgrade it with the playbook `driver`.",
    r"CUDA (?:error: )?out of memory|cudaMalloc failed|CUBLAS_STATUS_ALLOC_FAILED": (
        "Lower `context` or `concurrency`, or raise `memory`."
    ),
    r"Error 802": "Install nvidia-fabricmanager in the driver's exact version, and start it.",
    r"Driver/library version mismatch": "The driver was upgraded. Reboot.",
    r"Address already in use": "Another program has its port. Stop it, or change `port`.",
    r"No space left": "Make room on the disk, and run site.yml again.",
    rf"{_KILLED}|died of signal 9|status 137": (
        "Unless someone killed it, the host ran out of RAM, which `dmesg` would show. Free some."
    ),
}


def cause_at(lines: Sequence[str]) -> tuple[int, str] | None:
    """Its position and text: the first exception, as later ones follow from it; else any error; else the last words."""
    bare = [_PREFIX.sub("", _COLOUR.sub("", line[: 2 * _LONGEST]), count=1).rstrip() for line in lines]
    telling = [n for n, line in enumerate(bare) if line and not _ECHO.search(line)]
    grave = [n for n in telling if not _ASIDE.search(bare[n])]
    wrappers = [n for n in grave if _WRAPPER.search(bare[n])]
    grave = [n for n in grave if n not in wrappers]
    raised = _ends_of_tracebacks(bare)
    sure = [n for n in telling if n in raised or (_EXCEPTION.search(bare[n]) and not bare[n].startswith("    "))]
    found = sorted({*sure} & {*grave}) or [n for n in grave if wrappers and _NOT_FOUND.search(bare[n])]
    found = (
        found
        or sorted({*sure} & {*wrappers})
        or [n for n in grave if _ERROR.search(bare[n])]
        or wrappers
        or telling[-1:]
    )
    if not found:
        return None
    rest = [line.strip() for line in bare[found[0] + 1 : found[0] + 3] if not _ECHO.search(line)]
    # Pydantic gives the field's name a line of its own, where the error is about one field.
    more = rest[: 1 + bool(rest and " " not in rest[0])] if _GOES_ON.search(bare[found[0]]) else []
    return found[0], ": ".join(part.strip().rstrip(":") for part in [bare[found[0]], *more] if part)[:_LONGEST]


def _ends_of_tracebacks(lines: Sequence[str]) -> set[int]:
    """An exception may have any name."""
    ends, inside = set(), False
    for number, line in enumerate(lines):
        if inside and _RAISED.match(line):
            ends.add(number)
        inside = bool(_FRAME.match(line)) or (inside and line.startswith(" "))
    return ends


def is_explained_by_log(verdict: str) -> bool:
    """A killed engine has no last words, and the launcher's other verdicts are whole."""
    return verdict.startswith(("The engine", "It did")) and not verdict.endswith(("signal 9.", "signal 15."))


def causal_line(lines: Sequence[str]) -> str | None:
    return (cause_at(lines) or (0, None))[1]


def fix_for(text: str) -> str:
    tables = [*(engine.fixes for engine in _ENGINES), _FIXES]
    return next((fix for table in tables for pattern, fix in table.items() if re.search(pattern, text)), "")


def with_fix(cause: str) -> str:
    return f"{cause.rstrip('.')}. {fix}" if (fix := fix_for(cause)) else cause
