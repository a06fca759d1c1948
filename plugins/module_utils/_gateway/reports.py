"""What the gateway answers about the lab: its models, its state and its usage."""

from __future__ import annotations

import asyncio
import threading
import time
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import web

from .._contract.usage import FIGURES, Usage, day_of, summed
from .._relay.errors import HttpError, json_response
from .._relay.messages import HostReport
from .._relay.server import begin_answer
from .hosts import Hosts
from .inference import known_model
from .metrics import CONTENT_TYPE, metrics_text
from .replicas import Replica, summary
from .users import User

_DAYS_SHOWN = 30
_FRESH = {"Cache-Control": "no-store"}


class Reports:
    def __init__(self, hosts: Hosts, usage_folder: Path) -> None:
        self._hosts, self._replicas = hosts, hosts.replicas
        self._usage, self._reading = Usage(usage_folder), threading.Lock()

    def models(self, user: User, name: str) -> web.Response:
        def entry(name: str) -> dict[str, object]:
            _, features, context = summary(self._replicas.by_name[name])
            ours = {"max_model_len": context, "features": features}
            return {"id": name, "object": "model", "created": 0, "owned_by": "gpulab", **ours}

        if name:
            return json_response(entry(known_model(name, user, self._replicas)))
        return json_response({"object": "list", "data": list(map(entry, filter(user.may_use, self._replicas.by_name)))})

    async def status(self, user: User) -> web.Response:
        about = {key: getattr(user, key) for key in ("name", "admin", "max_requests", "requests_per_minute", "expires")}
        hosts = {"hosts": await self._all_hosts()} if user.admin else {}
        models = [self._model(name) for name in filter(user.may_use, self._replicas.by_name)]
        return json_response({"format": 1, "time": time.time(), "user": about, "models": models, **hosts}, 200, _FRESH)

    async def usage(self, request: web.BaseRequest, user: User) -> web.StreamResponse:
        """Day by day, so that a large lab's month holds up no stream. `since` spares the days that a client has."""
        days = [day for day in _last_days() if day >= request.query.get("since", "")]
        response = web.StreamResponse(headers={"Content-Type": "application/json", **_FRESH})
        await begin_answer(request, response)
        if request.method == "HEAD":
            return response
        await response.write(b'{"format":1,"time":%.3f,"rows":[' % time.time())
        comma = b""
        for days_at_once in [[day] for day in days] if user.admin else [days]:
            if rows := await asyncio.to_thread(self._rows, days_at_once, None if user.admin else user.name):
                await response.write(comma + msgspec.json.encode(rows)[1:-1])
                comma = b","
        await response.write_eof(b"]}")
        return response

    async def metrics(self, user: User) -> web.Response:
        if not user.admin:
            raise HttpError(403, "admin_only", "The metrics are for an admin's key.")
        hosts, models = await self._all_hosts(), list(map(self._model, self._replicas.by_name))
        on_demand = {name for one in self._replicas if one.report.on_demand for name in one.report.names}
        text = await asyncio.to_thread(lambda: metrics_text(models, hosts, self._today(), on_demand))
        return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE, **_FRESH})

    def _rows(self, days: list[str], user: str | None) -> list[dict[str, Any]]:
        with self._reading:
            self._usage.forget_before(day_of(time.time() - _DAYS_SHOWN * 86400))
            return [row for day in days for row in self._usage.rows_of(day, user)]

    def _today(self) -> list[dict[str, Any]]:
        """With zeros for those of earlier days, or Prometheus would not see their counters start again."""
        days, zeros = _last_days(), dict.fromkeys(FIGURES, 0)
        rows = (row if day == days[-1] else {**row, **zeros} for day in days for row in self._rows([day], None))
        return summed(rows, ["user", "model"])

    def _model(self, name: str) -> dict[str, Any]:
        replicas = self._replicas.by_name[name]
        state, features, context = summary(replicas)
        return {"name": name, "state": state, "task": replicas[0].report.task, "features": features, "context": context}

    async def _all_hosts(self) -> list[dict[str, Any]]:
        return list(await asyncio.gather(*map(self._host, self._replicas.hosts)))

    async def _host(self, name: str) -> dict[str, Any]:
        link, host = self._hosts.links.get(name), self._replicas.hosts.get(name)
        models = list(map(_replica, self._replicas.by_host.get(name, ())))
        if not (link and host and host.is_up):
            why = (link and link.fault) or "It has not answered yet."
            return {"name": name, "state": "unknown", "why": why, "models": models, **msgspec.to_builtins(HostReport())}
        found = msgspec.to_builtins(await link.cards())
        found["driver"] = found["driver"] or {"state": "unknown", "version": None}
        found["problems"] += [
            {"severity": "warning", "message": outdated(one)}
            for one in self._replicas.by_host.get(name, ())
            if one.is_outdated
        ]
        return {"name": name, "state": "ok", "why": None, "models": models, **found}


def outdated(replica: Replica) -> str:
    return f"{replica.report.name} has outdated weights, so other replicas get its requests. Run site.yml."


def _replica(one: Replica) -> dict[str, Any]:
    why = one.report.why if one.host.is_up else None
    return {"name": one.report.name, "state": one.state, "why": why, "restarts": one.report.restarts}


def _last_days() -> list[str]:
    return [day_of(time.time() - age * 86400) for age in reversed(range(_DAYS_SHOWN))]
