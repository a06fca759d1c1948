"""Waits until each unit has answered or failed. The caller acts on the failures."""

from __future__ import annotations

from ..plugin_utils._actions import Action, Result


class ActionModule(Action):
    def act(self, units: list[str]) -> Result:
        waiting = {} if self._task.check_mode else dict.fromkeys(units, "")
        failures = {}
        said: dict[str, str] = {}
        while waiting:
            seen = self.patient_module("_start", units=waiting)["units"]
            for unit, status in seen.items():
                if status["state"] == "failed":
                    failures[unit] = f"{self.host}: {unit} did not start. {status['text']}\nSee `journalctl -u {unit}`."
                elif status["text"] not in ("", said.get(unit)):
                    said[unit] = status["text"]
                    self.say(f"{unit}: {status['text']}")
            waiting = {unit: status["invocation"] for unit, status in seen.items() if status["state"] == "starting"}
        return {"changed": False, "failures": failures}
