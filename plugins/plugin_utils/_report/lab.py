"""The view of the lab that comes before the hosts' own plans."""

from __future__ import annotations

from collections import Counter, defaultdict

from ...module_utils._cli.tables import columns
from ...module_utils._system.escaping import printable
from .._lab.plan import LabPlan
from .._types.problems import counted, listed, some
from .table import warning_lines


def render_lab(plan: LabPlan) -> str:
    """Without the errors, as for a host."""
    lab = plan.lab
    hosts = sorted({*lab.members, *lab.absent})
    rows = [[host, _about(host, plan), _models(host, plan)] for host in hosts]
    short = [
        f"{one.name} ({one.replicas - len(plan.holders[one.name])} of {one.replicas})" if one.replicas > 1 else one.name
        for one in plan.wanted
        if len(plan.holders[one.name]) < one.replicas
    ]
    lines = [f"The lab: {counted(len(plan.wanted), 'model')} over {counted(len(hosts), 'host')}"]
    blocks = [columns(rows), _patterns(plan), [f"Without a host: {listed(short)}"] if short else []]
    blocks.append(list(warning_lines(plan.problems)))
    for block in filter(None, blocks):
        lines += ["", *(f"  {line}".rstrip() for line in block)]
    return "\n".join([*map(printable, lines), ""])


def _patterns(plan: LabPlan) -> list[str]:
    """Each `among` as it was read, since YAML or a typo can change its meaning without any error."""
    models = defaultdict(list)
    for one in plan.wanted:
        if one.among != "all":
            models[one.among, some(one.specs)].append(one.name)
    return [f"`among: {among}` allows {hosts} for {some(names)}" for (among, hosts), names in models.items()]


def _about(host: str, plan: LabPlan) -> str:
    if host in plan.lab.absent:
        return plan.lab.absent[host]
    member = plan.lab.members[host]
    kinds = Counter(card.name.removeprefix("NVIDIA ").removeprefix("GeForce ") for card in member.host.cards)
    return member.fault or ", ".join(f"{count} x {name}" for name, count in kinds.items()) or "no NVIDIA card"


def _models(host: str, plan: LabPlan) -> str:
    member, share = plan.lab.members.get(host), plan.shares.get(host)
    names = [f"{spec.name} (its own)" for spec in member.settings.present_models] if member else []
    for name in (name for name, hosts in plan.holders.items() if host in hosts):
        names.append(name + (" (new here)" if member and not member.holds(name) else ""))
    return ", ".join([*names, *(f"{name} (leaving)" for name in (share.leaving if share else ()))]) or "-"
