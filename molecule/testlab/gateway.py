"""One host with simulated cards that is its own gateway, and has users."""

import contextlib
import hashlib
import http.client
import json

import yaml

from . import hosts, runs, scenario

ODD = "it's <b>\u00e9</b>"  # a name that a model is served under
MODELS = [
    {"name": "chat", "model": "/srv/models/Qwen3-8B", "gpus": [0], "context": 16384, "served_names": ["chat", ODD]},
    {"name": "private", "model": "/srv/models/Qwen3-0.6B", "gpus": [0], "context": 4096},
    {"name": "sleepy", "model": "/srv/models/Qwen3-0.6B", "gpus": [1], "state": "on_demand", "context": 8192},
]
USERS = [
    {"name": "class", "key": "sk-class", "models": ["chat", ODD]},
    {"name": "staff", "key": "sk-staff", "expires": "2999-01-01"},
    {"name": "ops", "key_sha256": hashlib.sha256(b"sk-ops").hexdigest(), "admin": True},
    {"name": "gone", "key": "sk-gone", "expires": "2020-01-01"},
    {"name": "none", "key": "sk-none", "models": []},
    {"name": "two", "key": "sk-two", "max_requests": 2},
    {"name": "slow", "key": "sk-slow", "requests_per_minute": 3},
]


class Reply:
    def __init__(self, response):
        self.status, self.headers, self.body = response.status, response.headers, response.read()

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def error(self):
        """Its status and its code."""
        assert self.headers["Content-Type"].startswith("application/json"), self.body
        return self.status, self.json["error"]["code"]


def until(condition):
    """Waits until a function returns something true. The limit is generous: this does not test speed."""
    return runs.eventually(condition, 40, pause=0.01)


class Client:
    timeout = 120

    def __init__(self, port):
        self.port = port

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=self.timeout)

    def send(self, path, body=None, *, key="sk-staff", method=None, over=None, **headers):
        """Gives the connection, without waiting for the answer."""
        given = {name.replace("_", "-"): str(value) for name, value in headers.items()}
        connection = over or self.connect()
        data = json.dumps(body) if isinstance(body, dict) else body
        given |= {"Authorization": f"Bearer {key}"} if key else {}
        connection.request(method or ("GET" if body is None else "POST"), path, data, given)
        return connection

    def open(self, *arguments, **options):
        return self.send(*arguments, **options).getresponse()

    def ask(self, *arguments, **options):
        return Reply(self.open(*arguments, **options))


class Gateway(Client):
    def __init__(self, name, inventory, port):
        super().__init__(port)
        self.name, self.inventory = name, inventory

    def run(self, playbook="site", **variables):
        return runs.run(self.inventory, playbook, **variables)

    def on_host(self, command):
        return hosts.check(self.name, command)

    def usage(self, by="user"):
        return {row[by]: row for row in json.loads(self.on_host(f"sudo gpulab usage --json --by {by}"))["rows"]}

    def forget_usage(self):
        self.on_host("sudo find /var/log/gpulab-gateway -type f -exec cp /dev/null {} \\;")
        self.ask("/usage.json")  # so that it sees them empty


def as_gateway(inventory, name, folder, playbook="site", **variables):
    """A run in which that host of the inventory is in the group `llm_gateway`."""
    (folder / "gateway.yml").write_text(yaml.safe_dump({"llm_gateway": {"hosts": {name: None}}}))
    return runs.run(inventory, playbook, "-i", str(folder / "gateway.yml"), **variables)


@contextlib.contextmanager
def gateway_host(folder, name, suite, variables=(), **options):
    variables = {
        "ansible_ssh_common_args": f"-F {hosts.ssh_config(name)}",
        "llm_engines": [{"name": "stock", "source": {"path": "/opt/stand-in/engine"}}],
        "llm_models": MODELS,
        "llm_api_key": "sk-models",
        "llm_gateway_api_key": "sk-default",
        "llm_gateway_users": USERS,
        **dict(variables),
    }
    groups = {"llm_gateway": {"hosts": {name: None}}}
    (folder / "inventory.yml").write_text(yaml.safe_dump({"all": {"hosts": {name: variables}, "children": groups}}))
    try:
        scenario.create(name, suite, lab="busy", **options)
        assert runs.run(folder / "inventory.yml").changed
        with hosts.tunnel(name, 4000) as port:
            yield Gateway(name, folder / "inventory.yml", port)
    finally:
        hosts.down(name)
