"""The gateway and its agents in this process, before scripted engines. Only this file knows what they are made of."""

import contextlib
import dataclasses
import os
import socket
import tempfile
import tracemalloc
from pathlib import Path
from unittest import mock

from ansible_collections.gpulab.llm.plugins.module_utils._agent.models import ServedModel
from ansible_collections.gpulab.llm.plugins.module_utils._agent.program import Agent
from ansible_collections.gpulab.llm.plugins.module_utils._agent.sockets import listener_at
from ansible_collections.gpulab.llm.plugins.module_utils._contract import services
from ansible_collections.gpulab.llm.plugins.module_utils._contract.usage import find_record
from ansible_collections.gpulab.llm.plugins.module_utils._gateway.program import Gateway
from ansible_collections.gpulab.llm.plugins.module_utils._relay import limits
from ansible_collections.gpulab.llm.plugins.module_utils._relay.messages import HostReport, ModelReport
from ansible_collections.gpulab.llm.plugins.module_utils._service.certificates import make_key_pair
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.settings import Settings
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.users import parse_groups, parse_users
from ansible_collections.gpulab.llm.plugins.plugin_utils._render.gateway import page_files, settings_files
from ansible_collections.gpulab.llm.plugins.plugin_utils._render.services import stored
from scripted_engine import HOST, MODELS_KEY, Entry, Wire, background_loop, engines_of
from testlab.gateway import Client, until


def shorten(monkeypatch, **values):
    """Limits, by their names."""
    for name, value in values.items():
        monkeypatch.setattr(limits, name, value)


class Units:
    """What systemd would tell an agent."""

    def __init__(self):
        self.found, self.cpu = {}, lambda: 0.0
        self.report = HostReport({"state": "ok", "version": "580"}, conditions={"driver": None})

    def mark(self):
        return self.models()

    def models(self):
        return list(self.found.values())

    def cpu_seconds(self, model):
        return self.cpu()

    async def describe(self):
        return self.report


class Host:
    def __init__(self, lab, name, entries):
        self._lab, self.name, self.folder, self.units = lab, name, lab.folder / "hosts" / name, Units()
        self.entries = {entry.name: entry for entry in entries}
        self.engines = engines_of(lab, name, entries)
        for entry in entries:
            self._note(entry)
        make_key_pair(self.folder, "openssl")
        (self.folder / services.SETTINGS_FILE).write_text(stored(gateways=["gateway"]))
        (self.folder / services.trusted_file("gateway")).write_text(certificate_in(lab.folder / "etc"))
        self._listener = lab.stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.port = self._listener.getsockname()[1]
        self.wire, self.agent = Wire(lab.run, self.port), None
        self.start_agent()

    def start_agent(self):
        """Beside the one that runs, if there is one."""
        earlier, self.agent = self.agent, self._lab.start(lambda: Agent(self._listener, self.folder, self.units))
        return earlier

    def _note(self, entry):
        address = "127.0.0.1", self.engines[entry.name].port
        is_up = entry.state == "ready" or (entry.on_demand and entry.state != "down")
        given = {key: value for key, value in dataclasses.asdict(entry).items() if key != "names"}
        report = ModelReport(
            **given, names=entry.names or (entry.name,), task="chat", context=16384, takes_requests=is_up
        )
        listener = listener_at(address).inode if is_up else None
        self.units.found[entry.name] = ServedModel(report, address, address, listener, MODELS_KEY)

    def change(self, name, **changes):
        """Returns once the gateway knows."""
        self.entries[name] = dataclasses.replace(self.entries[name], **changes)
        self._note(self.entries[name])
        replicas, report = self._lab.gateway._hosts.replicas, self.units.found[name].report
        until(lambda: any(one.report == report for one in replicas.by_host[self.name]))


class Lab(Client):
    def __init__(self, stack, users, api_key, hosts):
        # A thread may still be saving what the gateway knows when the test ends.
        self.stack, self.folder = (
            stack,
            Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))),
        )
        self.run = stack.enter_context(background_loop())
        self._allocate = stack.enter_context(mock.patch.object(os, "posix_fallocate", wraps=os.posix_fallocate))
        self.received = []  # the requests that have reached an engine
        self.usage_folder, self.bodies_folder = self.folder / "log", self.folder / "cache"
        for folder in (self.usage_folder, self.bodies_folder, self.folder / "etc/page"):
            folder.mkdir(parents=True)
        make_key_pair(self.folder / "etc", "openssl")
        self.hosts = {name: Host(self, name, entries) for name, entries in hosts.items()}
        self._settings = Settings(api_key=MODELS_KEY, gateway_api_key=api_key)
        self._listener, self.gateway = stack.enter_context(socket.create_server(("127.0.0.1", 0))), None
        super().__init__(self._listener.getsockname()[1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.write(users)
        self.start_gateway()

    def engine(self, name="chat", host=HOST):
        return self.hosts[host].engines[name]

    def start(self, make):
        async def made():
            await (program := make()).load()
            return program

        program = self.run(made())
        self.stack.callback(lambda: self.run(_end(program)))
        return program

    def start_gateway(self):
        """Beside the one that runs, if there is one."""
        places = self.folder / "etc", self.folder / "memory.json", self.bodies_folder, self.usage_folder
        earlier, self.gateway = self.gateway, self.start(lambda: Gateway(self._listener, *places))
        return earlier

    def restart_gateway(self):
        self.run(self.gateway.stop())
        self.start_gateway()

    def record(self, reply):
        return until(lambda: find_record(reply.headers["X-Request-Id"], self.usage_folder))

    def write(self, users, hosts=None, groups=(), **settings):
        """The files that a run would write."""
        settings["gateway_groups"] = parse_groups("llm_gateway_groups", list(groups))
        given = dataclasses.replace(self._settings, gateway_users=parse_users("llm_gateway_users", users), **settings)
        entries = [
            {"name": name, "address": f"127.0.0.1:{host.wire.port}", "certificate": certificate_in(host.folder)}
            for name, host in self.hosts.items()
            if hosts is None or name in hosts
        ]
        for name, text in {**page_files(), **settings_files(given), services.HOSTS_FILE: stored(hosts=entries)}.items():
            (self.folder / "etc" / name).write_text(text)

    def reload(self, users, **options):
        self.write(users, **options)
        self.run(self.gateway.load())

    def bodies_written(self):
        """In bytes, with the room that is taken for them."""
        return sum(call.args[2] for call in self._allocate.call_args_list)

    @contextlib.contextmanager
    def growth_of_memory(self):
        """Gives a list, which in the end holds the peak in bytes."""
        tracemalloc.start()
        try:
            yield (grown := [])
            grown.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()

    def findings(self, **question):
        async def ask():
            return " ".join(finding[1] for finding in self.gateway.answer(question)["findings"])

        return self.run(ask())


async def _end(program):
    program._server.retire()
    if isinstance(program, Gateway):
        program._webhook.point_at(None)
    for connection in list(program._server.connections):
        connection.force_close()
    await (program._hosts.close() if isinstance(program, Gateway) else program._session.close())


def certificate_in(folder):
    return (folder / services.CERTIFICATE_FILE).read_text()


@contextlib.contextmanager
def local_gateway(users, api_key, hosts=None):
    """`users` and `api_key` are the values of `llm_gateway_users` and `llm_gateway_api_key`."""
    with contextlib.ExitStack() as stack:
        yield Lab(stack, users, api_key, hosts or {HOST: [Entry("chat"), Entry("private")]})
