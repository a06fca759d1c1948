"""A list that is undefined, as when a file of variables is not loaded, removes nothing. Only `[]` does."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ...module_utils._contract.state import State
from .._config.settings import Settings
from .._types.problems import Problem, error, some


def undefined(variable: str, holding: str) -> str:
    return (
        f"{holding}, and `{variable}` is undefined. Check that the file which sets it is loaded, and the names of its "
        f"groups. To remove them on purpose, set `{variable}: []`."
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
