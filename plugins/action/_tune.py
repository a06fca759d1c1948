"""Tunes a model on the first host that has it. The others wait, so their replicas serve meanwhile."""

from __future__ import annotations

import json
import math
import os
import time
from pathlib import Path

from ansible.utils.display import Display

from ..module_utils._system.files import write_whole
from ..plugin_utils._bundle.bundle import Bundle
from ..plugin_utils._changes.runtime import runtime_digest
from ..plugin_utils._planner.repositories import Repositories
from ..plugin_utils._planner.steps import check_settings, read_surveyed
from ..plugin_utils._report.table import sentence
from ..plugin_utils._run.action import Result
from ..plugin_utils._run.hosts import HostAction, hub_of
from ..plugin_utils._run.record import HostRun
from ..plugin_utils._run.starts import outcome_of
from ..plugin_utils._tuning.report import candidates_text, document, result_text
from ..plugin_utils._tuning.search import Tournament
from ..plugin_utils._tuning.subject import Subject
from ..plugin_utils._tuning.trials import HostBench
from ..plugin_utils._types.host import read_host
from ..plugin_utils._types.problems import BadInput, did_you_mean, listed
from ..plugin_utils._types.secrecy import shown


class ActionModule(HostAction):
    def act(self, run: HostRun) -> Result:
        variables = self.our_variables(self.variables, "site")
        settings, problems, _ = check_settings(
            self.host, variables, applying=True, has_gateway=bool(self.gateway_names)
        )
        if errors := [sentence(problem) for problem in problems if problem.severity == "error"]:
            return self.fail(errors)
        if not (name := settings.tune):
            raise BadInput("Name the model, as in `-e llm_tune=chat`.")
        if not self._is_chosen(name):
            return {}
        target = _checked_target(settings.tune_to)
        sources = (lambda given: Repositories(hub_of(given))), Bundle.open, runtime_digest()
        surveyed = read_surveyed(self.host, settings, json.loads(run["survey"] or ""), *sources, applying=True)
        subject = Subject(name, surveyed, variables)
        bench = HostBench(subject, settings.tune_for, settings.tune_time, self.patient_call, self.say)
        parameters = subject.parameters(settings.tune_for)
        self.say(f"{name} will be away from this host for up to {math.ceil(settings.tune_time / 60)} min.")
        if self._task.check_mode:
            Display().display(candidates_text(bench, parameters))
            return {}
        found = Tournament(bench, parameters)
        try:
            bench.begin()
            found.run()
        finally:
            bench.end()
        result = document(name, self.host, bench, found)
        Display().display(result_text(result, bench))
        if target:
            write_whole(target, json.dumps(result, indent=2, default=str) + "\n", mode=None)
        return self._once_it_is_back(subject, has_measured=any(one["speed"] for one in result["trials"]))

    def _is_chosen(self, name: str) -> bool:
        hosts = self.variables["ansible_play_hosts"]
        surveys = {host: survey for host in hosts if (survey := self.record_of(host)["survey"])}
        deployed = {host: read_host(host, json.loads(survey)).deployed for host, survey in surveys.items()}
        having = [host for host, models in deployed.items() if name in models]
        if not having and self.host == hosts[0]:
            hint = did_you_mean(name, sorted({model for models in deployed.values() for model in models}))
            raise BadInput(
                f"No host of this run has a model `{shown(name)}`.{hint or ' Deploy it with site.yml first.'}"
            )
        if having[1:] and self.host == having[0]:
            self.say(f"{name} also runs on {listed(having[1:])}. To tune it there, use `--limit`.")
        return having[:1] == [self.host]

    def _once_it_is_back(self, subject: Subject, *, has_measured: bool) -> Result:
        spec = subject.current.model.spec
        failures, lent = ({}, []) if spec.on_demand else outcome_of(self, [spec.unit], time.time())
        if failures:
            return self.fail([f"{spec.name} has not come back. {failures[spec.unit]}"])
        if not lent:
            self.say(f"{spec.name} is back with its own settings.")
        return {} if has_measured else self.fail(["Nothing could be measured."])


def _checked_target(typed: str | None) -> Path | None:
    """Before the model goes away."""
    path = Path(typed).expanduser() if typed else None
    if path and (path.is_dir() or not os.access(path.parent, os.W_OK)):
        raise BadInput(f"Cannot write {path}. Give `llm_tune_to` a file in a folder of yours.")
    return path
