"""After the starts: what answered becomes the last good unit, and what did not gives way to it."""

from __future__ import annotations

from ..plugin_utils._changes.rollback import commit_or_roll_back
from ..plugin_utils._changes.steps import unit_work
from ..plugin_utils._run.action import Action, Result
from ..plugin_utils._types.problems import listed


class ActionModule(Action):
    _requires_connection = False

    def act(self, state: str, awaited: list[str], failures: dict[str, str], put_off: list[str]) -> Result:
        changes = commit_or_roll_back(state, awaited, failures)
        for line in changes.summary:
            self.say(line)
        errors = [f"{cause} See `journalctl -u {unit}`." for unit, cause in failures.items()]
        if errors and put_off:
            errors.append(f"So the last replica here of {listed(put_off)} is left as it is. Mend that, and run again.")
        outcome = {"rollback": unit_work(changes), "state": changes.state, "failed_units": list(failures)}
        return {"changed": False, "errors": errors, **outcome}
