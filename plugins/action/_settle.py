"""After the starts: what answered becomes the last good unit, and what did not gives way to it."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from ..plugin_utils._actions import Action, Result
from ..plugin_utils._changes.settling import Pending, settle


class ActionModule(Action):
    _requires_connection = False

    def act(self, pending: dict[str, Any], failures: dict[str, str]) -> Result:
        changes = settle(Pending(**pending), failures)
        for line in changes.summary:
            self.say(line)
        errors = [f"{cause} See `journalctl -u {unit}`." for unit, cause in failures.items()]
        return {"changed": False, "work": asdict(changes), "errors": errors}
