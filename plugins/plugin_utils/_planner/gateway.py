"""The plan of a gateway: what is installed there, and who is added, changed or removed."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from ...module_utils._contract.services import ALERTS_FILE, SETTINGS_FILE, USERS_FILE, Code, needs_restart
from ...module_utils._contract.survey import GatewayFacts
from ...module_utils._contract.users import DEFAULT_USER, user_changes
from ...module_utils._contract.work import Work
from .._changes.difference import Changes, needed_folders
from .._changes.offline import AskBundle, from_bundle
from .._changes.work import JobPlace, job_spec, work_of
from .._config.settings import Settings
from .._install.jobs import still_to_do
from .._install.toolchain import Toolchain
from .._render.gateway import settings_files
from .._types.host import Host
from .._types.problems import Problem, Refusal, error, listed, some, warning
from .host_checks import check_installing
from .undefined import undefined

# By host of the inventory, whether it has `llm_models` or `llm_lab_models`.
HasList = Mapping[str, bool]


def check_users(removed: Collection[str], defined: Collection[str]) -> Iterator[Problem]:
    if "llm_gateway_users" not in defined and (people := {*removed} - {DEFAULT_USER}):
        yield error(None, "input", undefined("llm_gateway_users", f"The gateway has keys for {some(people)}"))


def check_backends(gateway: str, forwarded: Mapping[str, Sequence[str]], has_list: HasList) -> Iterator[Problem]:
    for host in sorted(forwarded.keys() - {gateway}):
        models = some(forwarded[host])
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


def bare(code: Code, users: Sequence[Mapping[str, Any]]) -> GatewayFacts:
    """For a host that is only assumed."""
    return {
        "addresses": [],
        "machine": None,
        "certificate": "",
        "hosts": [],
        "service": {"python": None, "runtime": None, "settings": "", "is_loaded": True},
        "units": dict.fromkeys(code["units"], ""),
        "is_enabled": False,
        "is_nginx": False,
        "has_python": False,
        "runtime": None,
        "has_account": False,
        "firewall": None,
        "models": {},
        "users": user_changes([], users),
        "has_other_alerts": False,
        "guards": {"filter": False, "tls": False, "alerts": False, "listen": "", "days": 0},
    }


def preparing(found: GatewayFacts, runtime_digest: str, settings: Settings) -> Work:
    changes = Changes(
        accounts=[] if found["has_account"] else [settings.places.gateway_account],
        runtime=None if found["runtime"] == runtime_digest else f"{settings.prefix}/runtime",
    )
    if changes.accounts or changes.runtime:
        changes.summary.append("prepare the host")
    return work_of(changes, [], [])


def installing(work: Work, host: Host, bundle: AskBundle | None, settings: Settings) -> Work:
    """That work, and the jobs for its Python."""
    jobs = still_to_do([Toolchain(settings.places, host, has_bundle=bool(bundle)).relay()], host.finished)
    jobs, complaints = from_bundle(jobs, bundle, settings.places) if bundle else (jobs, [])
    if complaints := [*complaints, *check_installing(jobs, settings, host)]:
        raise Refusal("host", complaints[0])
    folders = [folder for folder in needed_folders(settings) if folder["path"] not in host.folders]
    changes = Changes(work["accounts"], folders, work["runtime"], summary=["install its Python"])
    place = JobPlace("host", "toolchain", ["the gateway"])
    return work_of(changes, [], [(place, job_spec(job, place.models, settings.places)) for job in jobs])


def early_files(found: GatewayFacts, code: Code, settings: Settings) -> list[str]:
    """Those that a running gateway gets before any host changes, so that no fault of a model holds them up."""
    names = [USERS_FILE] if any((found["users"] or {}).values()) else []
    names += [ALERTS_FILE] if found["has_other_alerts"] else []
    # TLS and `llm_allow_from` may be loosened only together with a new address.
    is_new = found["service"]["settings"] != settings_files(settings)[SETTINGS_FILE]
    if is_new and not needs_restart(found["units"], code["units"]):
        names.append(SETTINGS_FILE)
    return names if found["service"]["runtime"] else []


def to_do(found: GatewayFacts, code: Code, settings: Settings) -> Iterator[str]:
    service = found["service"]
    if not found["has_python"]:
        yield "install Python and aiohttp for it"
    if found["is_nginx"]:
        yield "replace its nginx, which cuts its open requests"
    elif not service["runtime"]:
        yield f"set the gateway up, under the account {code['account']}"
    elif not found["is_enabled"]:
        yield "start the gateway again"
    elif needs_restart(found["units"], code["units"]):
        yield "restart the gateway, which cuts its open requests"
    elif (service["python"], service["runtime"]) != (code["python"], code["runtime"]):
        yield "hand over to the gateway's new code"
    elif service["settings"] != settings_files(settings)[SETTINGS_FILE] or found["units"] != code["units"]:
        yield "load the gateway's new settings"
    if found["has_other_alerts"]:
        yield "send alerts to the new `llm_alert_webhook`" if settings.alert_webhook else "send no more alerts"
    if users := found["users"]:
        changed = [f"{name} ({', '.join(keys)})" for name, keys in users["changed"].items()]
        for verb, names in (("add", users["added"]), ("change", changed), ("remove", users["removed"])):
            if names:
                yield f"{verb} {f'{len(names)} users' if names[1:] else 'a user'}: {listed(names)}"
