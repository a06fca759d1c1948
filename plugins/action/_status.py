"""Asks a host how it stands. It never fails, since what is wrong is printed with the lab."""

from __future__ import annotations

from ansible.errors import AnsibleError

from ..plugin_utils._install.packages import nvml_source
from ..plugin_utils._run.action import Action, Result, TaskFailed


class ActionModule(Action):
    def act(self) -> Result:
        try:
            found = self.call("doctor.examine", nvml_source=nvml_source())
        except (TaskFailed, AnsibleError) as failure:
            found = {"problems": [{"model": None, "severity": "error", "message": f"It does not answer: {failure}"}]}
        errors = sum(problem["severity"] == "error" for problem in found["problems"])
        strict = self.settings("strict").strict
        return {"report": found.get("report"), "problems": found["problems"], "errors": errors if strict else 0}
