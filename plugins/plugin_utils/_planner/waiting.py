"""A deployed model that cannot start while a stranger holds its memory. Its unit stays, and takes only a new key."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._contract.state import SavedModel
from .._changes.rollback import is_safe
from .._config.settings import Settings
from .._placement.strangers import holders, way_out
from .._types.host import Host
from .._types.problems import Problem, warning
from .._types.spec import ModelSpec


def while_waiting(spec: ModelSpec, settings: Settings, host: Host) -> SavedModel:
    """As it is deployed. If its edit shuts out clients that it admits now, it is stopped rather than left open."""
    deployed = host.deployed[spec.name]
    if not deployed.info:
        return deployed
    listen = spec.listen or spec.default_listen
    wanted = replace(
        deployed.info,
        keyed=bool(settings.key_of(spec.name) and deployed.info.url),
        listen=listen,
        allow_from=None if settings.allow_from is None else [listen, *settings.allow_from],
    )
    return deployed if is_safe(deployed, replace(deployed, info=wanted)) else deployed.wanted("stopped")


def waiting_warning(name: str, record: SavedModel, host: Host, *, is_edited: bool) -> Problem:
    own = [card for card in host.cards if card.uuid in record.claims and card.taken]
    why = holders(own or host.cards)
    if not record.started:
        message = f"It is stopped until it can start as it is listed, since {why}. Run again when that is free."
    elif is_edited:
        message = f"Its edit waits, since {why}. Run again when that is free."
    else:
        message = f"It waits for its memory, since {why}."
    return warning(name, "memory", f"{message} {way_out(name)}")
