"""Prints what all hosts have answered, as one table."""

from __future__ import annotations

from ansible.utils.display import Display

from ..module_utils._cli.tables import finding_text, lab_text
from ..plugin_utils._run.action import Action, Result


class ActionModule(Action):
    _requires_connection = False

    def act(self, answers: str) -> Result:
        """`answers` names the variable in which each host has the result of `_status`."""
        found = {host: self.variables["hostvars"][host][answers] for host in self.variables["ansible_play_hosts"]}
        table = lab_text({host: one["report"] for host, one in found.items() if one["report"]})
        wrong = [finding_text(problem, host) for host, one in found.items() for problem in one["problems"]]
        Display().display("\n".join([table, "", *(wrong or ["Nothing is wrong."])]))
        return {}
