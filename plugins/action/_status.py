"""Asks one host how it stands, prints all the answers as one table, or fails a host for its errors."""

from __future__ import annotations

from typing import Any

from ansible.utils.display import Display

from ..module_utils._cli.tables import finding_text, lab_text
from ..plugin_utils._install.packages import nvml_source
from ..plugin_utils._run.action import Action, Result, TaskFailed
from ..plugin_utils._run.variables import read_settings

Answer = dict[str, Any]


class ActionModule(Action):
    def act(self, answers: dict[str, Answer] | None = None, judge: Answer | None = None) -> Result:
        if answers is not None:
            return self._print(answers)
        if judge is not None:
            errors = sum(problem["severity"] == "error" for problem in _problems(judge))
            strict = read_settings(self._templar, self.variables, "strict").strict
            return self.failed_above(errors) if errors and strict else {"changed": False}
        try:
            return self.module("_status", _nvml_source=nvml_source())
        except TaskFailed as failure:  # it is printed with the lab
            return {"changed": False, "msg": str(failure)}

    def _print(self, answers: dict[str, Answer]) -> Result:
        table = lab_text({host: answer["report"] for host, answer in answers.items() if "report" in answer})
        wrong = [finding_text(problem, host) for host, answer in answers.items() for problem in _problems(answer)]
        Display().display("\n".join([table, "", *(wrong or ["Nothing is wrong."])]))
        return {"changed": False}


def _problems(answer: Answer) -> list[dict[str, Any]]:
    silent = [{"model": None, "severity": "error", "message": f"It does not answer: {answer.get('msg')}"}]
    return list(answer.get("problems", silent))
