"""The hosts that a gateway is told of, from what their agents have answered."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ...module_utils._contract.paths import with_port
from ...module_utils._contract.services import AgentFacts, StoredHost
from .._lab.comparison import check_machines
from .._report.table import sentence
from .._types.problems import BadInput
from .action import Result
from .certificates import Certificates
from .gateways import GatewayAction
from .variables import read_settings


def answers_by_host(own: Certificates, asked: Sequence[Result]) -> dict[str, Result]:
    """`asked` are the results of `_certificates`."""
    answers = {name: {"agent": facts} for name, facts in own["trusting"].items()} | {one["item"]: one for one in asked}
    machines = {name: one["agent"]["machine"] for name, one in answers.items() if one.get("agent")}
    if twins := next(check_machines(machines), None):
        raise BadInput(sentence(twins))
    return dict(sorted(answers.items()))


class AgentsAction(GatewayAction):
    def hosts_for(self, gateway: str, own: Certificates, answers: Mapping[str, Result]) -> Iterator[StoredHost]:
        for name, answer in answers.items():
            if not (agent := answer.get("agent")):
                had = [entry for entry in own["known"] if entry["name"] == name]
                cause = "does not answer" if answer.get("unreachable") else f"cannot be asked: {answer.get('msg')}"
                outcome = "the gateway keeps what it knew of it" if had else "the gateway does not know it yet"
                self.say(f"Warning: {name} {cause}, so {outcome}.")
                yield from had
            elif agent["port"]:
                yield from self._entry(name, agent, gateway)
            elif agent["has_models"]:
                self.say(f"Warning: {name} has no agent, so the gateway leaves its models out. Run site.yml there.")

    def _entry(self, name: str, agent: AgentFacts, gateway: str) -> Iterator[StoredHost]:
        given = read_settings(self._templar, self.variables["hostvars"][name], "address").address
        if address := "127.0.0.1" if name == gateway else given or next(iter(agent["addresses"]), None):
            yield {"name": name, "address": with_port(address, agent["port"] or 0), "certificate": agent["certificate"]}
        else:
            self.say(f"Warning: {name} has no IPv4 address, so the gateway leaves it out. Set `llm_address` there.")
