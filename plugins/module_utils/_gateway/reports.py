"""What the gateway answers about the lab: its models, its state and its usage."""

from __future__ import annotations

import asyncio
import threading
import time
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import web

from .._contract.durations import DAY
from .._contract.usage import Usage, day_of
from .._relay.errors import HttpError, json_response
from .._relay.messages import HostReport
from .._relay.server import begin_answer
from .budgets import Budgets
from .hosts import Hosts
from .inference import known_model
from .metrics import CONTENT_TYPE, metrics_text
from .queue import Queue
from .replicas import Replica, back_at, summary
from .traffic import Traffic
from .users import User

_DAYS_SHOWN = 30
_SPANS = {"7d": 7 * DAY, "30d": _DAYS_SHOWN * DAY}
_ABOUT_A_USER = ("name", "admin", "group", "priority", "max_requests", "requests_per_minute", "expires")
_FRESH = {"Cache-Control": "no-store"}


class Reports:
    def __init__(self, hosts: Hosts, queue: Queue, traffic: Traffic, budgets: Budgets, usage_folder: Path) -> None:
        self._hosts, self._replicas = hosts, hosts.replicas
        self._queue, self._traffic, self._budgets = queue, traffic, budgets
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
        about = {key: getattr(user, key) for key in _ABOUT_A_USER}
        about["budget"] = self._budgets.describe(user, time.time())
        hosts = {"hosts": await self._all_hosts()} if user.admin else {}
        models = [self._model(name) for name in filter(user.may_use, self._replicas.by_name)]
        return json_response({"format": 1, "time": time.time(), "user": about, "models": models, **hosts}, 200, _FRESH)

    async def usage(self, request: web.BaseRequest, user: User) -> web.StreamResponse:
        """Day by day, so that a large lab's month holds up no stream. `since` is a day, or one of the spans."""
        asked, now = request.query.get("since", ""), time.time()
        # On a minute, so that the span's first day is not read anew for each request.
        since = now // 60 * 60 - _SPANS[asked] if asked in _SPANS else (now // DAY + 1 - _DAYS_SHOWN) * DAY
        days = [day for day in self._usage.days(since) if asked in _SPANS or day >= asked]
        response = web.StreamResponse(headers={"Content-Type": "application/json", **_FRESH})
        if request.method != "HEAD":
            response.enable_compression()
        await begin_answer(request, response)
        if request.method == "HEAD":
            return response
        await response.write(b'{"format":1,"time":%.3f,"since":%d,"rows":[' % (now, since))
        comma = b""
        for days_at_once in [[day] for day in days] if user.admin else [days]:
            if rows := await asyncio.to_thread(self._rows, days_at_once, None if user.admin else user.name, since):
                await response.write(comma + msgspec.json.encode(rows)[1:-1])
                comma = b","
        await response.write_eof(b"]}")
        return response

    async def metrics(self, user: User) -> web.Response:
        if not (user.admin or user.metrics_only):
            raise HttpError(403, "admin_only", "The metrics are for an admin's key, or for one with `metrics_only`.")
        hosts, models = await self._all_hosts(), list(map(self._model, self._replicas.by_name))
        on_demand = {name for one in self._replicas if one.report.on_demand for name in one.report.names}
        text = await asyncio.to_thread(metrics_text, models, hosts, self._traffic, on_demand)
        return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE, **_FRESH})

    def _rows(self, days: list[str], user: str | None, since: float) -> list[dict[str, Any]]:
        with self._reading:
            self._usage.forget_before(day_of(time.time() - _DAYS_SHOWN * DAY))
            return [row for day in days for row in self._usage.rows_of(day, user, since)]

    def _model(self, name: str) -> dict[str, Any]:
        replicas = self._replicas.by_name[name]
        state, features, context = summary(replicas)
        return {
            "name": name,
            "state": state,
            "task": replicas[0].report.task,
            "features": features,
            "context": context,
            "lent_until": back_at(replicas) if state == "lent" else None,
            "is_faulty": all(one.report.is_faulty for one in replicas),
            "running": sum(one.open_requests for one in replicas),
            "waiting": self._queue.waiting(name),
            "places": sum(one.report.places or 0 for one in self._replicas.usable(replicas)),
            **self._traffic.speed(name),
        }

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
    report, is_up = one.report, one.host.is_up
    return {
        "name": report.name,
        "state": one.state,
        "why": report.why if is_up else None,
        "is_faulty": report.is_faulty and is_up,
        "restarts": report.restarts,
        "running": one.open_requests,
        "places": report.places,
    }
