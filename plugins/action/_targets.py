"""Keeps one host's entries in the `file_sd` file on the controller."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path

from ..module_utils._system.files import write_whole
from ..plugin_utils._bundle.locking import our_turn
from ..plugin_utils._report.targets import Target, merged
from ..plugin_utils._run.action import Action, Result
from ..plugin_utils._run.variables import read_settings
from ..plugin_utils._types.problems import BadInput


class ActionModule(Action):
    _requires_connection = False

    def act(self, targets: list[Target]) -> Result:
        path = Path(read_settings(self._templar, self.variables, "file_sd").file_sd or "").expanduser()
        if self._task.check_mode and not path.exists():
            return {"changed": True}
        try:
            waiting_for = f"another host or run that writes {path.name}"
            with contextlib.nullcontext() if self._task.check_mode else our_turn(path.parent, waiting_for, self.say):
                before = path.read_text(encoding="utf-8") if path.exists() else ""
                after = json.dumps(merged(json.loads(before or "[]"), self.host, targets), indent=2) + "\n"
                if after != before and not self._task.check_mode:
                    write_whole(path, after)
        except OSError as failure:
            raise BadInput(f"Cannot write {path}: {failure.strerror}. Correct `llm_file_sd`.") from None
        except (ValueError, AttributeError, TypeError):
            raise BadInput(f"{path} is there, and is no list of targets. Name another in `llm_file_sd`.") from None
        return {"changed": after != before}
