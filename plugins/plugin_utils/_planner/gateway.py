"""The plan of a gateway: what is installed there, and who is added, changed or removed."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from ...module_utils._contract.backends import Backend, read_backends
from ...module_utils._contract.paths import GATEWAY_UNIT
from ...module_utils._contract.survey import GatewayFacts
from ...module_utils._contract.users import DEFAULT_USER
from .._config.settings import Settings
from .._core.problems import Problem, error, listed, some, warning
from .._render.gateway import gateway_units, gateway_url, nginx_conf
from .lists import undefined

# By host of the inventory, whether it has `llm_models` or `llm_lab_models`.
HasList = Mapping[str, bool]


def check_users(removed: Collection[str], defined: Collection[str]) -> Iterator[Problem]:
    if "llm_gateway_users" not in defined and (people := {*removed} - {DEFAULT_USER}):
        yield error(None, "input", undefined("llm_gateway_users", f"The gateway has keys for {some(people)}"))


def check_backends(gateway: str, backends: Sequence[Backend], has_list: HasList) -> Iterator[Problem]:
    for host in sorted({backend.host for backend in backends} - {gateway}):
        models = some([backend.model for backend in backends if backend.host == host])
        if host not in has_list:
            message = f"{host} has left the inventory, so the gateway no longer forwards to {models} there."
            yield warning(None, "host", f"{message} What runs there goes on until you run `remove` on it.")
        elif not has_list[host]:
            yield error(
                None,
                "input",
                f"The gateway forwards to {models} on {host}, for which neither `llm_models` nor `llm_lab_models` is "
                "defined. Check that the file which sets them is loaded, and the names of its groups. To remove them "
                "on purpose, set the list that had them to `[]`.",
            )


def to_do(gateway: str, found: GatewayFacts, settings: Settings) -> Iterator[str]:
    if found["missing_packages"]:
        yield f"install {listed(found['missing_packages'])}"
    config = nginx_conf(read_backends(found["backends"]), settings, found["js_module"])
    if not found["unit"]:
        yield f"set the gateway up, under the account {settings.places.gateway_account}"
    elif not found["is_enabled"]:
        yield "start the gateway again"
    elif found["unit"] != gateway_units(gateway_url(gateway, settings), settings)[GATEWAY_UNIT]:
        yield "restart the gateway, which cuts its open requests"
    elif found["users"] and found["config"] != config:
        yield "load the gateway's new settings"
    if users := found["users"]:
        changed = [f"{name} ({', '.join(keys)})" for name, keys in users["changed"].items()]
        for verb, names in (("add", users["added"]), ("change", changed), ("remove", users["removed"])):
            if names:
                yield f"{verb} {f'{len(names)} users' if names[1:] else 'a user'}: {listed(names)}"
