"""The hosts that a gateway is told of, from what their agents have answered."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypedDict

from ...module_utils._contract.paths import with_port
from ...module_utils._contract.services import AgentFacts, StoredHost, trusted_file
from .._lab.comparison import check_machines
from .._report.table import sentence
from .._types.problems import BadInput
from .action import Result
from .gateways import GatewayAction
from .variables import read_settings


class Certificates(TypedDict):
    """The result of `_gateway_key`."""

    certificate: str
    known: list[StoredHost]  # the hosts that the gateway has
    is_nginx: bool
    trusting: dict[str, AgentFacts]  # the hosts that have the certificate, as their surveys show
    ask: list[str]  # and the others


def answers_by_host(own: Certificates, asked: Sequence[Result]) -> dict[str, Result]:
    """`asked` are the results of `_certificates`."""
    answers = {name: {"agent": facts} for name, facts in own["trusting"].items()} | {one["item"]: one for one in asked}
    machines = {name: one["agent"]["machine"] for name, one in answers.items() if one.get("agent")}
    if twins := next(check_machines(machines), None):
        raise BadInput(sentence(twins))
    return dict(sorted(answers.items()))


class AgentsAction(GatewayAction):
    def certificates(self, gateway: str, found: Mapping[str, Any]) -> Certificates:
        """By the gateway's facts and the hosts' surveys."""
        hosts = [name for name in sorted(self.all_hosts) if name == gateway or self.has_list(name)]
        certificate, file = found["certificate"], trusted_file(gateway)
        agents = {name: agent for name in hosts if certificate and (agent := self.record_of(name)["agent"])}
        trusting = {
            name: one for name, one in agents.items() if not one["port"] or one["trusted"].get(file) == certificate
        }
        return {
            "certificate": certificate,
            "known": found["hosts"],
            "is_nginx": found["is_nginx"],
            "trusting": trusting,
            "ask": [name for name in hosts if name not in trusting],
        }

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
