"""After the starts: what answered becomes the last good unit, and what did not gives way to it."""

from __future__ import annotations

from ..plugin_utils._actions import Action, Result
from ..plugin_utils._changes.rollback import commit_or_roll_back
from ..plugin_utils._changes.work import work_of


class ActionModule(Action):
    _requires_connection = False

    def act(self, state: str, awaited: list[str], failures: dict[str, str]) -> Result:
        changes = commit_or_roll_back(state, awaited, failures)
        for line in changes.summary:
            self.say(line)
        errors = [f"{cause} See `journalctl -u {unit}`." for unit, cause in failures.items()]
        return {"changed": False, "work": work_of(changes, []), "errors": errors}
