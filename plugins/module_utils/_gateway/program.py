"""The gateway: its settings, and what each path leads to."""

from __future__ import annotations

import asyncio
import contextlib
import socket
import ssl
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator, Mapping

import msgspec
from aiohttp import web

from .._contract.services import (
    ALERTS_FILE,
    CERTIFICATE_FILE,
    CLIENTS_TLS_FILE,
    HOSTS_FILE,
    KEY_FILE,
    SETTINGS_FILE,
    USERS_FILE,
)
from .._contract.usage import Record, Usage, day_of
from .._relay import limits
from .._relay.addresses import is_among
from .._relay.errors import HttpError, no_route
from .._relay.forwarding import break_off, is_websocket
from .._relay.server import Server, id_of
from . import paths
from .bodies import Bodies
from .budgets import Budgets
from .call import Call
from .hosts import HostEntry, Hosts
from .inference import Inference, known_model, wrong_method
from .page import Page
from .records import Records
from .reports import Reports, outdated
from .routing import Router
from .secret import Secret
from .traffic import Traffic
from .users import User, Users
from .webhook import Webhook

# Any page may call, since a browser never sends a key on its own.
_HEADERS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Expose-Headers": "Retry-After, X-Request-Id, X-Should-Retry",
    "X-Content-Type-Options": "nosniff",
}
_METHODS = ("GET", "HEAD", "POST", "DELETE", "OPTIONS")
_LAST_SECONDS = 8  # for open answers at a stop. Its unit allows ten


class _Settings(msgspec.Struct):
    allow_from: tuple[str, ...] | None
    tls: tuple[str, str] | None


class _Users(msgspec.Struct):
    users: list[User]


class _Alerts(msgspec.Struct):
    webhook: str | None


class _Hosts(msgspec.Struct):
    hosts: list[HostEntry]


@dataclass(frozen=True)
class _Loaded:
    settings: _Settings
    users: Users
    page: Page
    secret: Secret


class Gateway:
    def __init__(self, listener: socket.socket, folder: Path, memory: Path, bodies: Path, usage: Path) -> None:
        self._folder, self._server = folder, Server(listener, self._handle, _HEADERS)
        self._hosts, self._records = Hosts(folder, memory), Records(usage)
        self._traffic, self._budgets, self._usage = Traffic(), Budgets(), Usage(usage)
        self._catching_up = asyncio.Lock()
        router = Router(self._hosts, self._admit_again)
        self._inference = Inference(self._hosts, Bodies(bodies), router)
        self._reports = Reports(self._hosts, router.queue, self._traffic, self._budgets, usage)
        self._webhook = Webhook(self._hosts, memory.with_name("alerts.json"), self._own_faults)
        self._loaded: _Loaded
        self._websockets: list[Call] = []
        self._saving: asyncio.Task[None] | None = None

    async def load(self) -> None:
        def read(name: str, kind: Any) -> Any:
            return msgspec.json.decode((self._folder / name).read_bytes(), type=kind)

        loaded = _Loaded(
            read(SETTINGS_FILE, _Settings),
            Users(read(USERS_FILE, _Users).users),
            Page(self._folder / "page"),
            Secret((self._folder / KEY_FILE).read_bytes()),
        )
        webhook = read(ALERTS_FILE, _Alerts).webhook
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) if loaded.settings.tls else None
        if context:
            context.load_cert_chain(self._folder / CLIENTS_TLS_FILE)
        await self._hosts.link(read(HOSTS_FILE, _Hosts).hosts, (self._folder / CERTIFICATE_FILE).read_text())
        if loaded.users.have_budgets:
            await self._catch_up()
        self._loaded = loaded
        self._webhook.point_at(None if self._server.is_retired else webhook)
        self._saving = self._saving or asyncio.ensure_future(self._keep_house())
        await self._server.listen(context)

    def answer(self, question: Mapping[str, Any]) -> dict[str, Any]:
        """For a run, and for `gpulab doctor`."""
        self._hosts.replicas.confirm(question.get("current", {}))
        return {"names": list(self._hosts.replicas.by_name), "findings": list(self._findings())}

    async def retire(self) -> None:
        self._hosts.saves = False
        self._webhook.point_at(None)
        self._server.retire()
        await self._server.until_unconnected()
        while self._records.unwritten:
            await asyncio.sleep(1)
        await self._hosts.close()

    async def stop(self) -> None:
        self._webhook.point_at(None)
        self._server.retire()
        await asyncio.wait([asyncio.ensure_future(self._server.until_unused())], timeout=_LAST_SECONDS)
        for connection in list(self._server.connections):
            connection.force_close()
        await asyncio.sleep(0.1)  # for the records of those
        self._records.write(limits.UNWRITTEN_RECORDS)
        if self._saving:
            self._saving.cancel()
        await self._hosts.save()
        await self._hosts.close()

    async def _keep_house(self) -> None:
        while True:
            for call in self._websockets:  # they need never end, so their keys are checked again
                try:
                    self._admit_again(call)
                except HttpError:
                    break_off(call.request)
            if self._loaded.users.have_budgets:
                await self._catch_up()
            await self._hosts.save()
            self._records.write()
            await asyncio.sleep(0.1 if self._records.unwritten else 1)

    async def _catch_up(self) -> None:
        """Through an upgrade, the earlier process goes on adding records."""
        async with self._catching_up:
            self._usage.forget_before(today := day_of(now := time.time()))
            with contextlib.suppress(OSError):
                self._budgets.catch_up(await asyncio.to_thread(self._usage.tokens_by_user, today), now)

    def _owner(self, request: web.BaseRequest, now: float) -> User:
        headers = request.headers
        return self._loaded.users.owner(headers.get("Authorization", ""), headers.get("X-Api-Key", ""), now)

    def _admit_again(self, call: Call) -> None:
        user = self._owner(call.request, now := time.time())
        if not user.may_use(call.name):
            known_model(call.name, user, self._hosts.replicas)
        if not paths.stored_response(call.path):
            self._budgets.check(user, now, sum(filter(None, call.meter.tokens)) if call.meter else 0)

    def _own_faults(self) -> dict[str, str | None]:
        fault = self._records.fault
        return {"the gateway's disk": fault and f"The records of usage wait in memory: {fault}."}

    def _findings(self) -> Iterator[tuple[str, str, str | None, str | None]]:
        """Each with its severity, and the host and the model that it is about."""
        records = self._records
        if records.fault:
            waiting = f"{len(records.unwritten)} wait in memory, which holds {limits.UNWRITTEN_RECORDS}"
            yield "error", f"The gateway cannot write its records of usage: {records.fault}. {waiting}.", None, None
        if records.lost:
            yield "warning", f"The gateway has lost {records.lost} records of usage since it started.", None, None
        if fault := self._webhook.fault:
            yield "warning", f"The gateway cannot send its alerts, as {fault}. Check `llm_alert_webhook`.", None, None
        for name, link in self._hosts.links.items():
            if link.fault:
                yield "warning", f"The gateway cannot use {name}. {link.fault} Run site.yml for both.", name, None
        for one in self._hosts.replicas:
            host, model = one.host.name, one.report.name
            if one.host.is_up and one.report.names and one.state in ("failed", "down", "unresponsive"):
                why = f"{(one.report.why or '').rstrip('.')}. Run `gpulab doctor` there."
                yield "warning", f"The gateway cannot use {model} on {host}. {why}", host, model
            elif one.host.is_up and one.is_outdated:
                yield "warning", f"On {host}, {outdated(one)}", host, None

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        loaded, path, method = self._loaded, paths.normalized(request.path), request.method
        # Before the key, or a stranger could try keys.
        if path != "/health" and not is_among(request.remote or "0.0.0.0", loaded.settings.allow_from):
            raise HttpError(403, "address_refused", "This address may not use the gateway.")
        if method not in _METHODS:
            raise wrong_method(", ".join(_METHODS))
        if method == "OPTIONS":
            return _preflight(request)
        if path == "/health":
            return web.Response(content_type="application/json")
        if path == "/" or path.startswith("/page/"):
            if method not in ("GET", "HEAD"):
                raise wrong_method("GET, HEAD")
            return loaded.page.answer(path)
        user = self._owner(request, time.time())
        if user.metrics_only and path != "/metrics":
            raise HttpError(403, "metrics_only", "This key is only for /metrics.")
        call = Call(request, path, user, Record(id_of(request), user.name, user.group), time.monotonic())
        if is_socket := is_websocket(request):
            self._websockets.append(call)
        try:
            return await self._answer(call, loaded.secret)
        except HttpError as error:
            call.record.status = error.status
            raise
        except Exception:
            call.record.status = 500
            raise
        finally:
            if is_socket:
                self._websockets.remove(call)
            if method == "POST" or is_socket or paths.stored_response(path):
                self._note(call)

    def _note(self, call: Call) -> None:
        record, now = call.record, time.time()
        record.seconds = time.monotonic() - call.began
        self._budgets.spend(record.user, (record.prompt_tokens or 0) + (record.completion_tokens or 0), now)
        self._records.add(record, now)
        self._traffic.note(record, is_stream=call.is_stream)

    async def _answer(self, call: Call, secret: Secret) -> web.StreamResponse:
        path, user = call.path, call.user
        if paths.is_for_a_model(path) and not f"{path}/".startswith("/v1/models/"):
            if not paths.stored_response(path):
                self._budgets.check(user, time.time())
            return await self._inference.answer(call, secret)
        call.record.status = 200
        if f"{path}/".startswith("/v1/models/"):
            return self._reports.models(user, path[len("/v1/models/") :])
        if path == "/status.json":
            return await self._reports.status(user)
        if path == "/usage.json":
            return await self._reports.usage(call.request, user)
        if path == "/metrics":
            return await self._reports.metrics(user)
        raise no_route()


def _preflight(request: web.BaseRequest) -> web.Response:
    headers = {"Access-Control-Allow-Methods": "GET, POST, DELETE", "Access-Control-Max-Age": "7200"}
    if asked := request.headers.get("Access-Control-Request-Headers"):
        headers["Access-Control-Allow-Headers"] = asked
    return web.Response(status=204, headers=headers)
