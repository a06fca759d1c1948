"""Deploys a gateway, with all hosts of the inventory."""

from __future__ import annotations

from collections.abc import Sequence

from ..module_utils._contract.services import HOSTS_FILE
from ..plugin_utils._changes.runtime import runtime_digest
from ..plugin_utils._config.settings import Settings
from ..plugin_utils._render.gateway import gateway_code, gateway_url, page_files, settings_files
from ..plugin_utils._render.helper_units import command_script
from ..plugin_utils._render.services import stored
from ..plugin_utils._run.action import Result
from ..plugin_utils._run.agents import AgentsAction, answers_by_host
from ..plugin_utils._run.certificates import Certificates, certificates
from ..plugin_utils._run.record import HostRun
from ..plugin_utils._types.problems import did_you_mean, listed
from ..plugin_utils._types.secrecy import shown


class ActionModule(AgentsAction):
    def act(self, run: HostRun, own: Certificates, asked: Sequence[Result]) -> Result:
        assert run["gateway"]
        if run["gateway"]["is_connected"]:
            own, asked = certificates(self, self.host, run["gateway"]["facts"]), []
        answers, settings = answers_by_host(own, asked), self.settings_in(self.variables)
        hosts = list(self.hosts_for(self.host, own, answers))
        # An nginx goes only once all that it forwards to can be had through the agents. In check mode there are none.
        replaced = run["gateway"]["facts"]["models"] if own["is_nginx"] and not self._task.check_mode else {}
        needed = {name for name in replaced.keys() & answers if _may_serve(answers[name])}
        if lost := sorted(needed - {host["name"] for host in hosts}):
            message = f"The gateway stays as it is, as it would lose the models on {listed(lost)}, with no agent there."
            return self.fail([f"{message} Run site.yml there first."])
        records = {name: self.record_of(name) for name in self.variables["ansible_play_hosts_all"]}
        result = self.deploy(
            {HOSTS_FILE: stored(hosts=hosts)} | settings_files(settings) | page_files(),
            gateway_code(self.host, settings, runtime_digest()),
            command=command_script(settings.places),
            current={name: list(one["urls"]) for name, one in records.items() if one["is_done"]},
            must_reach=[host for host in hosts if host["name"] in needed],
        )
        if result["status"]:
            self._report(result["status"], settings)
        return {**run, "changed": result["changed"], "gateway": None, "is_finished": not run["leaving"]}

    def _report(self, status: Result, settings: Settings) -> None:
        names, url = status["names"], gateway_url(self.host, settings)
        self.say(f"The lab's endpoint is {url}, with: {', '.join(names) or 'no model yet'}")
        for _, text, _, model in status["findings"]:
            if not model:  # a host's own run has told of that
                self.say(f"Warning: {text}")
        for name in sorted({name for user in settings.users for name in user.settings.get("models", ())} - {*names}):
            hint = did_you_mean(name, names)
            self.say(f"Warning: `llm_gateway_users` names `{shown(name)}`, which no host serves.{hint}")


def _may_serve(answer: Result) -> bool:
    return bool(answer["agent"]["has_models"] if answer.get("agent") else not answer.get("unreachable"))
