"""Keeps one host's entries in the `file_sd` file on the controller."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path

from ...module_utils._system.files import write_whole
from .._bundle.locking import our_turn
from .._report.targets import Target, merged
from .._types.problems import BadInput
from .action import Action


def write_targets(action: Action, targets: list[Target], *, check_mode: bool) -> bool:
    """Whether that changes the file."""
    if not (named := action.settings("file_sd").file_sd):
        return False
    if not (path := Path(named).expanduser()).exists() and check_mode:
        return True
    try:
        waiting_for = f"another host or run that writes {path.name}"
        with contextlib.nullcontext() if check_mode else our_turn(path.parent, waiting_for, action.say):
            before = path.read_text(encoding="utf-8") if path.exists() else ""
            after = json.dumps(merged(json.loads(before or "[]"), action.host, targets), indent=2) + "\n"
            if after != before and not check_mode:
                write_whole(path, after)
    except OSError as failure:
        raise BadInput(f"Cannot write {path}: {failure.strerror}. Correct `llm_file_sd`.") from None
    except (ValueError, AttributeError, TypeError):
        raise BadInput(f"{path} is there, and is no list of targets. Name another in `llm_file_sd`.") from None
    return after != before
