"""The functions that a run calls on a host. Each gives its result as a module would."""

from __future__ import annotations

import inspect
import os
import subprocess
from typing import Any

from .._contract.locks import Locked
from .._system.errors import HostError


def _package(name: str) -> object:
    """Only the one that is needed is loaded. Ansible packs a module with what these statements name."""
    if name == "survey":
        from .._survey import survey as found
    elif name == "apply":
        from .._apply import calls as found  # type: ignore[no-redef]
    elif name == "tuning":
        from .._apply import tuning as found  # type: ignore[no-redef]
    elif name == "service":
        from .._service import calls as found  # type: ignore[no-redef]
    else:
        from .._cli import doctor as found  # type: ignore[no-redef]
    return found


def call(name: str, arguments: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    package, _, function_name = name.partition(".")
    function = getattr(_package(package), function_name)
    mode = {"check_mode": check_mode} if "check_mode" in inspect.signature(function).parameters else {}
    os.umask(0o022)
    try:
        return dict(function(**arguments, **mode))
    except Locked as locked:
        return {"failed": True, "locked": True, "msg": str(locked)}
    except HostError as error:
        cause = str(error)
    except subprocess.CalledProcessError as error:
        said = error.stderr.decode(errors="replace") if isinstance(error.stderr, bytes) else error.stderr
        cause = f"{error.cmd[0]} failed: {(said or '').strip()}"
    except OSError as error:
        cause = f"Cannot change {error.filename or 'a file'}: {error.strerror or error}. Mend that, and run again."
    return {"failed": True, "msg": cause}
