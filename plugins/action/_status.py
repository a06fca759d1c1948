"""Asks one host how it stands, or prints all the answers as one table."""

from __future__ import annotations

from typing import Any

from ansible.utils.display import Display

from ..module_utils._cli.tables import finding_text, status_text
from ..plugin_utils._actions import Action, Result
from ..plugin_utils._packages import nvml_source


class ActionModule(Action):
    def act(self, answers: dict[str, dict[str, Any]] | None = None) -> Result:
        if answers is None:
            return self.module("_status", _nvml_source=nvml_source())
        lines = [status_text({host: answer["report"] for host, answer in answers.items() if "report" in answer}), ""]
        for host, answer in answers.items():
            silent = [{"model": None, "severity": "error", "message": f"It does not answer: {answer.get('msg')}"}]
            lines += [f"{host}: {finding_text(problem)}" for problem in answer.get("problems", silent)]
        Display().display("\n".join(lines))
        return {"changed": False}
