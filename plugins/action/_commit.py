"""After the starts: what answered becomes the last good unit, and what did not is to give way to it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..plugin_utils._changes.rollback import commit_or_roll_back
from ..plugin_utils._changes.steps import unit_work
from ..plugin_utils._run.action import Action
from ..plugin_utils._run.record import HostRun, with_errors
from ..plugin_utils._types.problems import listed


class ActionModule(Action):
    def act(self, run: HostRun) -> Mapping[str, Any]:
        if run["step"] is None:
            return run
        work, failures = run["work"], run["failures"]
        step, *later = work["steps"][run["step"] :]
        changes = commit_or_roll_back(work["state"]["text"] if work["state"] else "", step["awaited"], failures)
        for line in changes.summary:
            self.say(line)
        errors = [f"{cause} See `journalctl -u {unit}`." for unit, cause in failures.items()]
        if errors and later:
            put_off = listed(later[0]["replicas"]["down"])
            errors.append(f"So the last replica here of {put_off} is left as it is. Mend that, and run again.")
        return {
            **with_errors(run, errors),
            "changed": bool(changes.state and self.call("apply.write_state", **changes.state)["changed"]),
            "work": {**work, "state": changes.state},
            "waves": [] if errors else run["waves"],
            "units": unit_work(changes),
            "failures": {},
            "failed_units": list(failures),
        }
