"""Brings a request to a replica that takes it, and holds it while there is none."""

from __future__ import annotations

import time
from typing import Callable, Sequence

from aiohttp import web

from .._relay import limits
from .._relay.errors import HttpError
from .exchange import Call, Exchange, NotTaken
from .hosts import Hosts
from .replicas import Replica
from .secret import Secret


async def route(
    call: Call, candidates: Callable[[], Sequence[Replica]], hosts: Hosts, secret: Secret
) -> web.StreamResponse:
    """`candidates` is asked anew in each round, since a model may move or come back meanwhile."""
    replicas, patient_until = hosts.replicas, time.monotonic() + limits.PATIENCE_SECONDS
    while True:
        tried: dict[Replica, HttpError | None] = {}
        while replica := replicas.choose(candidates(), tried):
            try:
                return await Exchange(call, replica, hosts.links[replica.host.name], secret).run()
            except NotTaken as refusal:
                tried[replica] = refusal.error
                replicas.skip(replica)
        # A load that has failed is not tried again for this request, even during a run.
        unloadable = [one for one, error in tried.items() if error and error.code == "model_load_failed"]
        if any(replicas.is_expected(one) for one in candidates() if one not in unloadable):
            patient_until = time.monotonic() + limits.PATIENCE_SECONDS
        elif tried and all(tried.values()):
            raise next(filter(None, tried.values()))
        elif time.monotonic() >= patient_until:
            raise HttpError(503, "model_unavailable", "No host that has this model answers.")
        await hosts.until_changed()
