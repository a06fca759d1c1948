"""Keeps one host's entries in the `file_sd` file on the controller."""

from __future__ import annotations

import json
from pathlib import Path

from ..module_utils._contract.files import alone_in, write_whole
from ..plugin_utils._actions import Action, Result
from ..plugin_utils._config.inventory import read_settings
from ..plugin_utils._core.problems import BadInput
from ..plugin_utils._report.targets import Target, merged


class ActionModule(Action):
    _requires_connection = False

    def act(self, targets: list[Target]) -> Result:
        path = Path(read_settings(self._templar, self.variables, "file_sd").file_sd or "").expanduser()
        if self._task.check_mode and not path.exists():
            return {"changed": True}
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with alone_in(path.parent):
                before = path.read_text(encoding="utf-8") if path.exists() else ""
                after = json.dumps(merged(json.loads(before or "[]"), self.host, targets), indent=2) + "\n"
                if after != before and not self._task.check_mode:
                    write_whole(path, after)
        except OSError as failure:
            raise BadInput(f"Cannot write {path}: {failure.strerror}. Correct `llm_file_sd`.") from None
        except (ValueError, AttributeError, TypeError):
            raise BadInput(f"{path} is there, and is no list of targets. Name another in `llm_file_sd`.") from None
        return {"changed": after != before}
