"""The plan as the playbooks print it."""

from __future__ import annotations

import string
from collections.abc import Iterator, Sequence

from ...module_utils._cli.tables import columns, wrapped
from ...module_utils._system.escaping import printable
from .._placement.capacity import how_many_fit
from .._placement.speed import speed_of
from .._planner.models import PlannedModel
from .._planner.plan import Plan
from .._types.cards import Card, dotted
from .._types.problems import GIB, Problem, counted, gib

_BAR = 32


def render(name: str, plan: Plan) -> str:
    """Without the errors, which the task fails with."""
    host = plan.host
    if host is None:
        return "\n".join(warning_lines(plan.problems))
    driver = host.driver
    about = "no NVIDIA card" if host.cpu_only else f"driver {driver.version if driver.state == 'ok' else driver.state}"
    lines = [f"{name}: assumed cards, {about}" if host.assumed else f"{name}: {host.machine.os}, {about}"]
    letters = {model.spec.name: string.ascii_letters[number % 52] for number, model in enumerate(plan.models)}
    cards = [*host.cards, *([host.cpu] if any(model.placement.layout.on_cpu for model in plan.models) else [])]
    blocks = [columns([_card(card, plan, letters) for card in cards])]
    blocks += [list(_model(model, letters[model.spec.name])) for model in plan.models]
    blocks.append(list(warning_lines(plan.problems)))
    if not plan.errors and not host.assumed:
        leaving = [f"remove {name} once it answers on its new host" for name in sorted(plan.leaving)]
        changes = [f"  - {change}" for change in [*plan.changes.summary, *leaving]]
        blocks.append(["To do:", *changes] if changes else ["Nothing to do."])
    for block in filter(None, blocks):
        lines += ["", *(f"  {line}".rstrip() for line in block)]
    return "\n".join([*map(printable, lines), ""])


def _card(card: Card, plan: Plan, letters: dict[str, str]) -> list[str]:
    label = ["CPU", "RAM", ""] if card.is_cpu else [str(card.index if card.index is not None else "?"), card.name]
    label += [] if card.is_cpu else [f"sm{dotted(card.capability).replace('.', '')}"]
    if card.fault:
        return [*label, "", "", card.fault.partition(":")[0]]
    tenants = [model for model in plan.models if card in model.placement.cards and model.spec.state == "started"]
    claims = {model.spec.name: model.placement.fit.claims[model.placement.cards.index(card)] for model in tenants}
    parts = ([("#", "system" if card.is_cpu else "others", card.taken)] if card.taken else []) + [
        (letters[n], n, claim) for n, claim in claims.items()
    ]
    in_turns = sorted(m.placement.claim_on(card) for m in plan.models if card in m.placement.cards and m.spec.on_demand)
    at_once = how_many_fit(in_turns, card.available - sum(claims.values()) - _margin(card, plan))
    if in_turns:
        who = f"{len(in_turns)} on demand" + (f" (up to {at_once} at once)" if at_once < len(in_turns) else "")
        parts.append(("~", who, max(sum(in_turns[:at_once]), in_turns[-1])))
    bar, used = "", 0
    for letter, _, size in parts:
        used += size
        bar += letter * max(round(used / card.total * _BAR) - len(bar), 1)
    legend = [f"{who} {size / GIB:.1f}" for _, who, size in parts] + (
        ["reserved"] if card.uuid in plan.reserved else []
    )
    return [*label, f"{card.total / GIB:5.1f} GiB", f"[{bar[:_BAR]:.<{_BAR}}]", ", ".join(legend)]


def _margin(card: Card, plan: Plan) -> int:
    return max((m.placement.fit.margin for m in plan.models if card in m.placement.cards and m.spec.serves), default=0)


def _model(model: PlannedModel, letter: str) -> Iterator[str]:
    spec, fit = model.spec, model.placement.fit
    state = "" if spec.state == "started" else f", {spec.state.replace('_', ' ')}"
    yield f"{letter}  {spec.name}: {spec.model}, on {model.launch.address} port {model.launch.port}{state}"
    each = " on its fullest card" if len(model.placement.cards) > 1 else ""
    sizes = "{} weights + {} cache + {} overhead".format(*fit.memory.as_shown)
    for reason in [*model.reasons, f"a budget of {gib(fit.budget)}{each}, for {sizes}", *_outlook(model)]:
        yield from wrapped(reason, "   - ")


def _outlook(model: PlannedModel) -> Iterator[str]:
    layout, fit = model.placement.layout, model.placement.fit
    if layout.setup.generates and (count := layout.requests_at_once(fit)) is not None:
        requests = counted(count, "request")
        yield f"its cache holds {layout.cache_tokens(fit)} tokens, or {requests} of the full context"
    if speed := speed_of(model.placement):
        yield f"about {speed.low} to {speed.high} tokens a second for one request"


def warning_lines(problems: Sequence[Problem]) -> Iterator[str]:
    for problem in problems:
        if problem.severity == "warning":
            yield from wrapped(sentence(problem), "Warning: ")


def sentence(problem: Problem) -> str:
    return f"{f'model {problem.model}: ' if problem.model else ''}{problem.message} [{problem.check}]"
