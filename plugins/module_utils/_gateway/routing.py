"""Brings a request to a replica that takes it, and holds it while there is none, or no place."""

from __future__ import annotations

import asyncio
import math
import time
from typing import Callable, Sequence

from aiohttp import web

from .._contract.events import LENT_RETRY_SECONDS, lent_text
from .._engines import APIS
from .._relay import limits
from .._relay.errors import NO_RETRY, HttpError
from .call import Call
from .conversations import Conversation, Conversations, conversation_key
from .exchange import Exchange, NotTaken
from .hosts import Hosts
from .queue import Queue, Ticket
from .replicas import Replica, back_at
from .secret import Secret

_ROUND_SECONDS, _TICK_SECONDS = 0.5, 0.05
_FREE_ROUTES = tuple({route for api in APIS for route in api.free_routes})


def _while_lent(name: str, replicas: Sequence[Replica]) -> HttpError | None:
    """Unless one that is merely slow to accept may still take it."""
    if not any(one.state == "lent" for one in replicas) or any(one.state == "ready" for one in replicas):
        return None
    wait = max(math.ceil(until - time.time()), 1) if (until := back_at(replicas)) else LENT_RETRY_SECONDS
    return HttpError(503, "model_lent", f"{name} is away. {lent_text(until)}", {"Retry-After": str(wait), **NO_RETRY})


class Router:
    def __init__(self, hosts: Hosts, admit_again: Callable[[Call], None]) -> None:
        """`admit_again` raises for a call that has waited, and whose key or budget has ended meanwhile."""
        self._hosts, self._replicas, self._admit_again = hosts, hosts.replicas, admit_again
        self.queue, self._conversations = Queue(hosts.replicas, time.monotonic), Conversations(time.monotonic)
        self._ticking: asyncio.Task[None] | None = None

    async def route(self, call: Call, secret: Secret, only: Replica | None) -> web.StreamResponse:
        # A WebSocket may idle for hours, and the others that have no body cost an engine nothing.
        ticket = Ticket(call.user, call.name, bool(call.body) and not call.path.endswith(_FREE_ROUTES), only)
        if conversation := self._conversation_of(call, secret):
            ticket.home, ticket.patience = conversation.home, conversation.patience
        self.queue.enter(ticket)
        try:
            if conversation:
                conversation.open_requests += 1
            return await self._until_taken(call, ticket, conversation, secret)
        finally:
            if conversation:
                conversation.open_requests -= 1
            self.queue.leave(ticket)

    def _conversation_of(self, call: Call, secret: Secret) -> Conversation | None:
        if not call.body or len(self._replicas.by_name.get(call.name, ())) < 2:
            return None
        key = conversation_key(secret.salt(call.user), call.name, call.path, call.request.headers, call.body)
        found = self._conversations.find(key) if key else None
        return found if found and found.is_worth_joining else None

    async def _until_taken(
        self, call: Call, ticket: Ticket, conversation: Conversation | None, secret: Secret
    ) -> web.StreamResponse:
        patient_until = ticket.since + limits.PATIENCE_SECONDS
        while True:
            if replica := ticket.replica:
                try:
                    return await self._ask(replica, call, conversation, secret)
                except NotTaken as not_taken:
                    ticket.tried[replica], call.record.host = not_taken.error, ""
                    self._replicas.skip(replica)
                    self.queue.enter_again(ticket)
                    continue
            if self._has_prospects(ticket):
                patient_until = time.monotonic() + limits.PATIENCE_SECONDS
            elif ticket.tried and all(ticket.tried.values()) and not self.queue.usable(ticket):
                raise next(filter(None, ticket.tried.values()))
            elif not self.queue.usable(ticket) and (refusal := _while_lent(call.name, self.queue.candidates(ticket))):
                raise refusal
            elif time.monotonic() >= patient_until:
                raise HttpError(503, "model_unavailable", "No host that has this model answers.")
            await self._wait(call, ticket)
            ticket.tried.clear()

    def _has_prospects(self, ticket: Ticket) -> bool:
        """It only waits for a place, or a replica has said that it will be back."""
        if not all(map(self._replicas.is_skipped, self.queue.usable(ticket))):
            return True
        # A load that has failed is not tried again for this request, even during a run.
        unloadable = [one for one, error in ticket.tried.items() if error and error.code == "model_load_failed"]
        return any(self._replicas.is_expected(one) for one in self.queue.candidates(ticket) if one not in unloadable)

    async def _wait(self, call: Call, ticket: Ticket) -> None:
        """For a place, or for one round."""
        began, woken = time.monotonic(), asyncio.Event()
        ticket.on_place, timer = woken.set, asyncio.get_running_loop().call_later(_ROUND_SECONDS, woken.set)
        self._ticking = self._ticking or asyncio.ensure_future(self._tick())
        try:
            await woken.wait()
        finally:
            timer.cancel()
            call.record.queue_seconds += time.monotonic() - began
        self._admit_again(call)

    async def _tick(self) -> None:
        try:
            while not self.queue.is_empty:
                await asyncio.sleep(_TICK_SECONDS)
                self.queue.serve()
        finally:
            self._ticking = None

    async def _ask(
        self, replica: Replica, call: Call, conversation: Conversation | None, secret: Secret
    ) -> web.StreamResponse:
        record, was_ready = call.record, replica.state == "ready"
        if not (link := self._hosts.links.get(replica.host.name)):  # a reload has dropped its host just now
            raise NotTaken
        record.host, sent = replica.host.name, time.monotonic() - call.began
        if conversation:
            conversation.move_to(replica)
        response = await Exchange(call, replica, link, secret).run()
        if conversation and record.prompt_tokens:
            first = record.first_token_seconds if call.is_stream and was_ready else None
            conversation.note_answer(
                replica, record.prompt_tokens, record.completion_tokens or 0, first and first - sent
            )
        return response
