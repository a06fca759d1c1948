"""`llm_power_limits`, as watts by card."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._config.settings import Settings
from .._placement.driver_checks import driver_fault
from .._placement.eligible import named_cards
from .._types.host import Host
from .._types.problems import Problem, error

_VARIABLE = "llm_power_limits"


@dataclass(frozen=True)
class Power:
    watts: dict[str, int] = field(default_factory=dict)  # by UUID
    uuid_by_index: dict[str, str] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


def plan_power(settings: Settings, host: Host) -> Power:
    """A later entry wins."""
    saved = {} if _VARIABLE in settings.refresh else host.state.power_by_index
    every = [selector for limit in settings.power_limits for selector in limit.gpus]
    _, uuid_by_index, problems = named_cards(every, saved, host, _VARIABLE)
    power = Power({}, uuid_by_index, problems if host.driver.state == "ok" else [])
    if settings.power_limits and (fault := driver_fault(host)):  # or the limits would pass for unwanted
        power.problems.append(error(None, "driver", fault))
    for limit in settings.power_limits:
        own = {
            selector.value: uuid_by_index[selector.value] for selector in limit.gpus if selector.value in uuid_by_index
        }
        for card in named_cards(limit.gpus, own, host, _VARIABLE)[0]:
            if card.fault or host.assumed:
                continue
            power.watts[card.uuid] = limit.watts
            if not card.watts or not card.watts[0] <= limit.watts <= card.watts[1]:
                takes = f"{card.watts[0]} to {card.watts[1]} W" if card.watts else "no limit"
                message = (
                    f"`{_VARIABLE}` gives the {card.name} {limit.watts} W, and it takes {takes}. Correct the entry."
                )
                power.problems.append(error(None, "cards", message))
    return power
