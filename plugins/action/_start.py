"""Starts units, or waits until each has answered or failed. The caller acts on the failures."""

from __future__ import annotations

from ..plugin_utils._run.action import Action, Result


class ActionModule(Action):
    def act(self, units: list[str], began: float | None = None) -> Result:
        if self._task.check_mode:
            return {"changed": began is None, "began": 0, "failures": {}}
        return self.module("_start", units=units) if began is None else self._wait(units, began)

    def _wait(self, waiting: list[str], began: float) -> Result:
        failures = {}
        said: dict[str, str] = {}
        while waiting:
            seen = self.patient_module("_start", units=waiting, began=began)["units"]
            for unit, status in seen.items():
                if status["state"] == "failed":
                    failures[unit] = f"{unit} did not start. {status['text']}"
                elif status["text"] not in ("", said.get(unit)):
                    said[unit] = status["text"]
                    self.say(f"{unit}: {status['text']}")
            waiting = [unit for unit, status in seen.items() if status["state"] == "starting"]
        return {"changed": False, "failures": failures}
