"""An engine on loopback that answers as a test tells it to, and notes what it is sent."""

import asyncio
import contextlib
import hashlib
import json
import socket
import threading
from dataclasses import dataclass, field

import uvloop
from aiohttp import web
from simulation.answers import USAGE, events_of

HOST, MODELS_KEY = "back-room", "sk-models"


@dataclass(frozen=True)
class Entry:
    """A model of a host."""

    name: str
    names: tuple = ()  # by default its name
    engine: str = "vllm"
    state: str = "ready"
    on_demand: bool = False
    weights: str = "first"
    back_within: float = 0
    features: tuple = ("tools",)
    places: int | None = None
    why: str | None = None
    is_faulty: bool = False
    is_changing: bool = False


@dataclass
class Received:
    model: str
    method: str
    path: str
    headers: dict
    content: bytes = field(repr=False)

    @property
    def body(self):
        return json.loads(self.content)


@contextlib.contextmanager
def background_loop():
    """Gives a function that runs a coroutine there, and returns its result."""
    loop = uvloop.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    def run(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result(120)

    async def cancel_all():
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    try:
        yield run
    finally:
        run(cancel_all())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


async def stream(request, pieces, pause=0.0):
    """Begins one, and sends those pieces."""
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for piece in pieces:
        await response.write(piece)
        await asyncio.sleep(pause)
    return response


class Engine:
    def __init__(self, run, label, names, received, port=0):
        self._run, self.label, self._names, self._received = run, label, names, received
        self.script, self.key, self.open = None, MODELS_KEY, 0
        self._released = asyncio.Event()
        self.port, self.socket, self._server = port, None, None
        self.start()

    def start(self):
        self.socket = socket.create_server(("127.0.0.1", self.port), backlog=512)
        self.port = self.socket.getsockname()[1]
        self.thaw()

    def stop(self):
        self.freeze()
        self.socket.close()

    def freeze(self):
        """The kernel still connects for it, and it accepts nothing."""

        async def close():
            self._server.close()

        self._run(close())

    def thaw(self):
        async def serve():
            handler = web.Server(self._handle, handler_cancellation=True, access_log=None)
            self._server = await asyncio.get_running_loop().create_server(handler, sock=self.socket.dup(), backlog=512)

        self._run(serve())

    async def held(self):
        await self._released.wait()

    def release(self):
        async def go_on():
            self._released.set()

        self._run(go_on())

    async def _handle(self, request):
        if request.path == "/v1/models":
            return web.json_response({"data": [{"id": name} for name in self._names]})
        got = Received(self.label, request.method, request.path_qs, dict(request.headers), await request.content.read())
        if self.key and request.headers.get("Authorization") != f"Bearer {self.key}":
            return web.json_response({}, status=401)
        self._received.append(got)
        self.open += 1
        try:
            return await (self.script or self.answer)(request, got)
        finally:
            self.open -= 1

    async def answer(self, request, got):
        """As vLLM would. X-Hold keeps the answer back until `release`, and X-Piece cuts a stream into pieces."""
        if b'"stream": true' in got.content:
            text = b"".join(events_of(got.body))
            size = int(request.headers.get("X-Piece", len(text)))
            first = text.index(b"\n\n") + 2
            response = await stream(request, [text[:first]])
            await (self.held() if "X-Hold" in request.headers else asyncio.sleep(0))
            for start in range(first, len(text), size):
                await response.write(text[start : start + size])
                await asyncio.sleep(0)
            return response
        if "X-Hold" in request.headers:
            await self.held()
        choices = [{"message": {"content": f"I am {self.label}"}}]
        seen = {"path": got.path, "sha256": hashlib.sha256(got.content).hexdigest()}
        return web.json_response({"choices": choices, "served_by": self.label, **seen, "usage": USAGE})


def engines_of(lab, host, entries):
    """By model. Very many models share one, to spare descriptors."""

    def engine(name, names):
        return Engine(lab.run, name if host == HOST else f"{name} on {host}", names, lab.received)

    names = {one.name: one.names or [one.name] for one in entries}
    if len(entries) > 100:
        return dict.fromkeys(names, engine("any", [name for some in names.values() for name in some]))
    return {name: engine(name, served) for name, served in names.items()}


class Wire:
    """The network to a host. It notes all that crosses it, and can fall silent."""

    def __init__(self, run, port):
        self.seen, self.is_cut, self._target = bytearray(), False, port
        self.port = run(asyncio.start_server(self._connect, "127.0.0.1")).sockets[0].getsockname()[1]

    async def _connect(self, reader, writer):
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(writer):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target)
            await asyncio.gather(self._carry(reader, far_writer), self._carry(far_reader, writer))

    async def _carry(self, reader, writer):
        with contextlib.suppress(OSError, RuntimeError), contextlib.closing(writer):
            while True:
                data = await reader.read(2**16)
                while self.is_cut:
                    await asyncio.sleep(0.02)
                if not data:
                    break
                self.seen += data[: max(2**20 - len(self.seen), 0)]
                writer.write(data)
                await writer.drain()
