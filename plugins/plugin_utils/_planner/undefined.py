"""A variable that is undefined, as when its file is not loaded, removes nothing and opens nothing."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from ipaddress import ip_address

from ...module_utils._contract.paths import LENDING_UNIT, POWER_UNIT, unit_name
from ...module_utils._contract.state import State
from ...module_utils._contract.survey import GatewayFacts
from .._config.settings import Settings
from .._types.host import Host
from .._types.problems import Problem, error, some


def undefined(variable: str, holding: str, action: str = "remove them", value: object = "[]") -> str:
    return (
        f"{holding}, and `{variable}` is undefined. Check that the file which sets it is loaded, and the names of its "
        f"groups. To {action} on purpose, set `{variable}: {value}`."
    )


def check_lists(defined: Collection[str], settings: Settings, state: State) -> Iterator[Problem]:
    listed = {*(spec.name for spec in settings.models), *(settings.lab_models.names if settings.lab_models else ())}
    dropped = {name: model for name, model in state.models.items() if name not in listed}
    # The assignment has no word on a model that spans hosts, which either list may hold.
    spanning = {name for name, model in dropped.items() if model.info and model.info.nodes}
    of_the_lab = dropped.keys() & {*state.lab.models, *spanning} if state.lab else set()
    if "llm_lab_models" not in defined and of_the_lab:
        yield error(None, "input", undefined("llm_lab_models", f"It has {some(of_the_lab)} from the lab's list"))
    if "llm_models" not in defined and (own := dropped.keys() - of_the_lab):
        yield error(None, "input", undefined("llm_models", f"It has {some(own)} of its own"))


def check_unlisted(host: str, state: State) -> Iterator[Problem]:
    """Of a host with neither list. By its name, since the inventory may have a second one that is not for us."""
    assigned = state.lab.models.items() if state.lab else ()
    if names := [name for name, one in assigned if host in one.hosts and name in state.models]:
        yield error(None, "input", undefined("llm_lab_models", f"It has {some(names)} from the lab's list"))


def check_host_guards(defined: Collection[str], settings: Settings, host: Host) -> Iterator[Problem]:
    staying = settings.staying
    infos = {name: model.info for name, model in host.state.models.items() if name in staying and model.info}
    keyed, own = {name for name, info in infos.items() if info.keyed}, host.state.own_keys
    if own is None:  # so any key other than the common one may be a model's own
        own = [name for name in keyed if "llm_api_key" in defined and (host.keys or {}).get(unit_name(name)) is False]
    if "llm_api_keys" not in defined and (separate := staying & set(own)):
        holding = f"It has another key than `llm_api_key` for {some(separate)}"
        yield error(None, "input", undefined("llm_api_keys", holding, "drop that key", "{}"))
    elif keyless := [name for name in keyed if not settings.key_of(name)]:
        yield from _kept(defined, "llm_api_key", f"It has a key for {some(keyless)}", "serve without one", "false")
    if any(info.allow_from is not None and not ip_address(info.listen).is_loopback for info in infos.values()):
        yield from _kept(defined, "llm_allow_from", "Its models admit only some addresses", "admit all", "false")
    if LENDING_UNIT in host.units:
        yield from _kept(defined, "llm_lending", "It lends cards", "stop that", "false")
    if host.state.reserved_by_index:
        yield from _kept(defined, "llm_reserved_gpus", "It has reserved cards", "release them", "[]")
    if POWER_UNIT in host.units:
        yield from _kept(defined, "llm_power_limits", "Its cards have power limits", "lift them", "[]")


def check_gateway_guards(defined: Collection[str], found: GatewayFacts) -> Iterator[Problem]:
    guards, usual = found["guards"], Settings()
    if guards["filter"]:
        yield from _kept(defined, "llm_allow_from", "The gateway admits only some addresses", "admit all", "false")
    if guards["tls"]:
        yield from _kept(defined, "llm_gateway_tls_certificate", "The gateway has TLS", "serve without it", "false")
    if guards["alerts"]:
        yield from _kept(defined, "llm_alert_webhook", "The gateway sends alerts", "stop that", "false")
    if guards["listen"] and not guards["listen"].startswith(("0.0.0.0:", "[::]:")):
        holding = f"The gateway listens only on {guards['listen']}"
        yield from _kept(defined, "llm_gateway_listen", holding, "listen on all addresses", usual.gateway_listen)
    if guards["days"] > usual.gateway_usage_days:
        holding = f"The gateway keeps its records for {guards['days']} days"
        yield from _kept(defined, "llm_gateway_usage_days", holding, "delete older ones", usual.gateway_usage_days)


def _kept(defined: Collection[str], variable: str, holding: str, action: str, value: object) -> Iterator[Problem]:
    if variable not in defined:
        yield error(None, "input", undefined(variable, holding, action, value))
