"""Checks the hosts' plans against each other. It runs once, so an error stops every host."""

from __future__ import annotations

from collections.abc import Iterator

from ansible.utils.display import Display

from ..plugin_utils._config.settings import LISTS, parse_settings
from ..plugin_utils._lab.comparison import check_last_replicas, check_names
from ..plugin_utils._planner.share import SentShares, read_share
from ..plugin_utils._report.table import sentence, warning_lines
from ..plugin_utils._run.action import Result, show_errors
from ..plugin_utils._run.hosts import HostAction
from ..plugin_utils._run.record import RECORD, LabRun
from ..plugin_utils._run.variables import read_variables
from ..plugin_utils._types.problems import BadInput


class ActionModule(HostAction):
    _requires_connection = False

    def act(self, lab: LabRun | None) -> Result:
        in_play = self.variables["ansible_play_hosts_all"]
        summaries = {name: summary for name in in_play if (summary := self.record_of(name)["summary"])}
        if errors := list(map(sentence, check_names(summaries, self._takes_part))):
            show_errors(errors)
            return self.failed_above(len(errors), of="the lab")
        if any(summary["interrupted"] for summary in summaries.values()):
            silent = {name for name in in_play if self.variables["hostvars"][name].get(RECORD, {}).get("unreachable")}
            silent.update(lab["silent"] if lab else ())
            sent = lab["shares"] if lab else None
            unseen = {name: set(self._names_on(name, sent)) for name in self.all_hosts if name not in summaries}
            for line in warning_lines(list(check_last_replicas(summaries, unseen, silent))):
                Display().display(line)
        return {}

    def _takes_part(self, name: str) -> bool:
        return name in self.all_hosts and (name in self.gateway_names or self.has_list(name))

    def _names_on(self, host: str, sent: SentShares | None) -> Iterator[str]:
        """That it should serve, by its own list and the lab's assignment."""
        try:
            lists = read_variables(self._templar, self.variables["hostvars"][host], LISTS)
        except BadInput:
            return
        settings = parse_settings(lists, host)[0]
        specs = list(settings.models)
        if settings.lab_models and sent and sent["shares"]:
            assignment = read_share(sent["common"], next(iter(sent["shares"].values()))).assignment
            assigned = [name for name, one in assignment.models.items() if host in one.hosts] if assignment else []
            specs += [entry.spec for name, entry in settings.lab_models.entries.items() if name in assigned]
        yield from (name for spec in specs if spec.serves for name in spec.names)
