"""What the lab's gateways mean for a host's models."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from ipaddress import ip_address, ip_network

from .._config.settings import Settings
from .._types.host import Host
from .._types.problems import Problem, listed, warning
from .models import PlannedModel
from .user_checks import check_bypass

_LISTEN = "Set `listen: 0.0.0.0`, or move it to `llm_lab_models`."
Gateways = Mapping[str, Sequence[str]]  # by host, the addresses that it may come from, if they are known


def check_reach(models: Sequence[PlannedModel], gateways: Gateways, settings: Settings, host: str) -> Iterator[Problem]:
    others = {name: addresses for name, addresses in gateways.items() if name != host}
    for model in models:
        if not others or not model.spec.serves or not model.url(host):
            continue
        if model.saved.info and model.saved.info.is_private:
            message = f"It listens on loopback, so the gateway on {listed(others)} leaves it out."
            anew = f"It was deployed that way. To have it served, run with `-e llm_refresh={model.spec.name}`."
            yield warning(model.spec.name, "exposure", f"{message} {anew if model.spec.is_of_the_lab else _LISTEN}")
        elif settings.allow_from is not None:
            for name, addresses in others.items():
                if shut_out := _filtered(name, addresses, settings.allow_from):
                    yield warning(model.spec.name, "exposure", shut_out)


def check_gateway(
    gateways: Gateways, serving: Sequence[PlannedModel], settings: Settings, host: Host
) -> Iterator[Problem]:
    if host.name in gateways:
        keyless = [model.spec.name for model in serving if model.url("") and not model.launch.has_key]
        yield from check_bypass(settings.users, keyless, host.name)
    for name in sorted({*host.state.gateways} - {*gateways, host.name, host.state.host}):
        message = f"{name} has left the group `llm_gateway`. It takes requests with its old keys"
        yield warning(None, "exposure", f"{message} until a run of `site` or `remove` reaches it.")


def _filtered(gateway: str, addresses: Sequence[str], allowed: Sequence[str]) -> str | None:
    if any(ip_address(address) in ip_network(network) for address in addresses for network in allowed):
        return None
    if not addresses:
        return f"`llm_allow_from` may shut out the gateway on {gateway}, which does not answer. Set its `llm_address`."
    return f"`llm_allow_from` shuts out the gateway on {gateway}. Add {listed(addresses, 'or')} to it."
