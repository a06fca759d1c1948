"""What the admin should know of a lab's plan: what is away, and which hosts were a last resort."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from .._planner.undefined import undefined
from .._types.problems import Problem, error, listed, some, warning
from .holdings import Lab
from .member import in_order
from .records import hosts_of
from .search import Outcome, Search
from .wanted import Wanted


def check_absent(lab: Lab, holders: Mapping[str, Sequence[str]]) -> Iterator[Problem]:
    for why in dict.fromkeys(lab.absent.values()):
        hosts = [host for host, absence in lab.absent.items() if absence == why]
        if names := [name for name, found in holders.items() if set(found) & set(hosts)]:
            subject = f"{hosts[0]} {why}" if len(hosts) == 1 else f"Each of {some(hosts)} {why}"
            them = "it" if len(names) == 1 else "them"
            shown = ",".join(names) if len(names) <= 6 else "NAME"
            fix = f"To place {them} elsewhere, run with `-e llm_refresh={shown}`."
            yield warning(None, "host", f"{subject}, so what is there stays there: {some(names)}. {fix}")


def check_departed(lab: Lab, inventory: Collection[str]) -> Iterator[Problem]:
    """The hosts to which the lab has given models, and that no longer see its list."""
    assigned = {host for one in lab.record.models.values() for host in one.hosts}
    for host in sorted(assigned - {*lab.members, *lab.absent}):
        names = some([name for name, one in lab.record.models.items() if host in one.hosts])
        if host in inventory:
            yield error(None, "input", undefined("llm_lab_models", f"{host} has {names} from the lab's list"))
        else:
            message = f"{host} has left the inventory, so the lab is planned without what it has: {names}."
            yield warning(None, "host", f"{message} What runs there goes on until you run `remove` on it.")


def check_left_behind(lab: Lab, holders: Mapping[str, Sequence[str]]) -> Iterator[Problem]:
    for name, hosts in holders.items():
        if behind := [host for host in hosts_of(lab.record, name) if host in lab.absent and host not in hosts]:
            yield warning(None, "host", f"{name} goes on running on {some(behind)} until a run there removes it.")


def check_unsure(models: Sequence[Wanted], lab: Lab) -> Iterator[Problem]:
    if models:
        hosts, names = {host for model in models for host in lab.unknown(model)}, [model.name for model in models]
        yield warning(
            None,
            "host",
            f"No host knows what runs on {some(hosts)}, so no new replica of {some(names)} is placed. Run again when "
            f"every host answers, or with `-e llm_refresh={','.join(names)}`, or give a host that is to stay away "
            "`llm_lab_models: []`.",
        )


def check_hosts(search: Search, outcome: Outcome) -> Iterator[Problem]:
    for host, models in sorted(outcome.added.items()):
        member = search.members[host]
        if member.fault:
            names = listed(model.name for model in in_order(models))
            yield warning(None, "host", f"No sound host fits {names}, so {host} is chosen, although {member.fault}.")
        for model in in_order(models) if member.host.cpu_only else ():
            if model.specs[host].gpus.kind != "cpu" and not all(one.host.cpu_only for one in search.members.values()):
                message = f"No card has room for it, so it runs on the CPU of {host}. Set `among` to forbid that."
                yield warning(model.name, "cards", message)
