"""On-demand launchers with real nginx and the stand-in engine. A thread stands where systemd's socket would."""

import contextlib
import http.client
import json
import os
import select
import socket
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._contract.run_folder import LOAD, RunFolder
from ansible_collections.gpulab.llm.plugins.module_utils._launcher.locks import is_locked
from planning import ROOT
from simulation.hardware import GIB, RTX3090, cards
from testlab.hosts import free_port
from testlab.runs import eventually

PATIENCE, CARDS = 120, cards(RTX3090, RTX3090)
MAIN = "from ansible_collections.gpulab.llm.plugins.module_utils._entry.main import main; main()"


class Model:
    def __init__(self, folder, name, variables, options, gib, on):
        self.name, self.process, self.starts, self.context = name, None, 0, None
        self.run, self.state = folder / "run" / f"llm-{name}", folder / "state" / name
        for own in (self.run, self.state):
            own.mkdir(parents=True)
        self.listener, port = socket.create_server(("127.0.0.1", 0), backlog=512), free_port()
        self.port = self.listener.getsockname()[1]
        self.variables = {**variables, "RUNTIME_DIRECTORY": str(self.run), "STATE_DIRECTORY": str(self.state)}
        self.variables |= {"PATH": os.defpath, "PYTHONPATH": f"{ROOT}/collections:{ROOT}/molecule"}
        own = ["--address=127.0.0.1", f"--port={port}", f"--model={name}", "--probe=chat", "--drain-timeout=60"]
        own += [f"--nginx={ROOT}/build/nginx/sbin/nginx", *options]
        own += [word for n in on for word in (f"--card={CARDS[n].uuid}", f"--claim={CARDS[n].uuid}={gib * GIB}")]
        engine = [sys.executable, "-c", "from simulation.engine import main; main()", "serve", f"--port={port}"]
        engine += [f"--served-model-name={name}", f"--gpu-memory-utilization={(gib - 1) / 24}"]
        engine += [f"--tensor-parallel-size={len(on)}"]
        engine += [word.replace("--certificate", "--ssl-cert-file") for word in options if "--certificate=" in word]
        self.argv = ["sh", "-c", 'exec "$@" 3<&0', "sh", sys.executable, "-c", MAIN, "launch", *own, "--", *engine]
        self._over, self._thread = False, threading.Thread(target=self._activate)
        self._thread.start()

    def _activate(self):
        while not self._over:
            if select.select([self.listener], [], [], 0.05)[0]:
                with open(self.state / "log", "a") as log:
                    self.starts += 1
                    self.process = subprocess.Popen(
                        self.argv, env=self.variables, stdin=self.listener, stdout=log, stderr=log
                    )
                self.process.wait()

    def close(self):
        self._over = True
        while self._thread.is_alive():
            if self.process:
                self.process.terminate()
            self._thread.join(0.5)
        self.listener.close()

    @property
    def log(self):
        return (self.state / "log").read_text() if self.starts else ""

    @property
    def loads(self):
        return self.log.count("Loading the model")

    def send(self, method="POST", path="/v1/completions", body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        if self.context:
            connection = http.client.HTTPSConnection("localhost", self.port, timeout=PATIENCE, context=self.context)
        connection.request(method, path, json.dumps(body or {}) if method == "POST" else None, headers)
        return connection

    def ask(self, *request, **headers):
        with contextlib.closing(self.send(*request, **headers)) as connection:
            response = connection.getresponse()
            return response.status, response.read().decode()

    def use(self):
        """Returns once the launcher has noted the request's end, which its client may see first."""
        assert self.ask()[0] == 200
        eventually(lambda: not is_locked(self.run / "busy"), PATIENCE)
        time.sleep(0.1)  # the times of files are coarse

    def stream(self, seconds):
        return self.send(body={"seconds": seconds}).getresponse()

    def is_asleep(self):
        return self.process.poll() is not None


@pytest.fixture
def model(tmp_path, simulated):
    with contextlib.ExitStack() as stack:
        shared = simulated(CARDS)

        def make(name, *options, gib=10, on=(0,), **variables):
            made = Model(tmp_path, name, {**shared, **variables}, options, gib, on)
            stack.callback(made.close)
            return made

        yield make


def is_whole(response):
    return response.read().endswith(b"[DONE]\n\n")


def test_requests_wait_for_one_load_and_it_unloads_when_idle(model):
    a = model("a", "--idle-timeout=1", STANDIN_SECONDS="1")
    with ThreadPoolExecutor(40) as pool:
        assert {status for status, _ in pool.map(lambda _: a.ask(), range(40))} == {200}
    assert is_whole(a.stream(3)) and a.loads == 1
    eventually(a.is_asleep, PATIENCE)
    assert a.ask()[0] == 200 and a.loads == 2 and a.log.count("first answer") == 1


def test_neither_a_look_nor_a_stranger_wakes_it(model):
    a = model("a", "--key-variable=VLLM_API_KEY", "--alias=b", GPULAB_API_KEY="k")
    socket.create_connection(("127.0.0.1", a.port)).close()
    assert a.ask()[0] == a.ask(Authorization="Bearer wrong")[0] == a.ask("GET", "/v1/models")[0] == 401
    assert (
        a.ask("GET", "/health")[0]
        == a.ask("OPTIONS")[0]
        == a.ask("GET", "/metrics", Authorization="Bearer k")[0]
        == 200
    )
    listed = json.loads(a.ask("GET", "/v1/models", Authorization="Bearer k")[1])["data"]
    assert [entry["id"] for entry in listed] == ["a", "b"]
    eventually(a.is_asleep, PATIENCE)
    assert a.loads == 0 and a.ask(Authorization="Bearer k")[0] == 200


def test_neither_looks_nor_the_hang_check_keep_it_loaded(model):
    a = model("a", "--idle-timeout=3", "--hang-timeout=5")
    a.ask()
    eventually(lambda: a.ask("GET", "/metrics")[0] == 200 and "Unloading, after" in a.log, PATIENCE)
    assert a.loads == 1


@contextlib.contextmanager
def trickling(port, beginning):
    """A client that sends a byte now and then, reads nothing, and never finishes."""
    over = threading.Event()

    def trickle():
        with contextlib.suppress(OSError):
            while beginning and not over.wait(0.3):
                connection.sendall(b"x")

    with socket.create_connection(("127.0.0.1", port)) as connection, ThreadPoolExecutor(1) as pool:
        connection.sendall(beginning.encode())
        pool.submit(trickle)
        try:
            yield
        finally:
            over.set()


def unfinished(line, *headers):
    return "\r\n".join([f"{line} HTTP/1.1", "Host: a", "Content-Length: 99999", *headers, "", "{"])


WITHOUT_A_KEY = [
    "",
    "GET /health HTTP/1.1\r\nHost: ",
    *map(unfinished, ("POST /health", "GET /health", "OPTIONS /", "GET /metrics", "POST /v1/completions")),
    unfinished("POST /v1/completions", "Authorization: Bearer wrong"),
]
LOOKS = [unfinished(f"GET {path}", "Authorization: Bearer k") for path in ("/health", "/metrics", "/v1/models")]
KEY = {"Authorization": "Bearer k"}


@pytest.fixture
def keyed(model):
    return lambda name, *options, **rest: model(
        name, "--key-variable=VLLM_API_KEY", *options, GPULAB_API_KEY="k", **rest
    )


@pytest.mark.parametrize("beginnings", [WITHOUT_A_KEY, LOOKS], ids=["without a key", "looks"])
def test_unfinished_requests_neither_keep_it_loaded_nor_hold_up_a_neighbour(keyed, beginnings):
    a, b = keyed("a", gib=20), keyed("b", gib=20)
    assert a.ask(**KEY)[0] == 200
    with contextlib.ExitStack() as clients:
        for beginning in beginnings:
            clients.enter_context(trickling(a.port, beginning))
        assert a.ask(**KEY)[0] == b.ask(**KEY)[0] == 200 and "Unloading, as its room is needed" in a.log
        assert a.ask(**KEY)[0] == 200 and a.loads == 2


def test_a_request_without_a_key_does_not_keep_an_idle_model(keyed):
    a = keyed("a", "--idle-timeout=3")
    assert a.ask(**KEY)[0] == 200
    with trickling(a.port, unfinished("POST /health")):
        eventually(lambda: "Unloading, after" in a.log, PATIENCE)
        assert a.ask(**KEY)[0] == 200


def test_a_request_without_a_key_does_not_hold_up_a_restart(keyed):
    a = keyed("a", "--drain-timeout=3600")
    # So that it is not nginx which gives up on the client.
    lingers = "from ansible_collections.gpulab.llm.plugins.module_utils._launcher import proxy_config as c"
    lingers += "; c.CONFIG = c.CONFIG.replace('http {', 'http { lingering_time 1h;')"
    a.argv[a.argv.index(MAIN)] = f"{lingers}; {MAIN}"
    assert a.ask(**KEY)[0] == 200
    with trickling(a.port, unfinished("POST /health")):
        answer = a.send(body={"seconds": 9}, **KEY).getresponse()
        a.process.terminate()
        assert is_whole(answer) and a.ask(**KEY)[0] == 200 and a.starts == 2


def test_a_loaded_engine_sees_no_request_without_a_key(keyed):
    a = keyed("a")
    assert a.ask(**KEY)[0] == 200
    assert a.ask("POST", "/health", {"prompt": "POISON"})[0] == a.ask("GET", "/metrics")[0] == 401
    assert a.ask("GET", "/health")[0] == a.ask("OPTIONS")[0] == 200
    assert "vllm:" in a.ask("GET", "/metrics", **KEY)[1] and a.loads == 1


def test_an_engine_that_ignores_its_key_is_not_loaded_again_until_root_asks(keyed):
    a = keyed("a", "--idle-timeout=1")
    assert a.ask(**KEY)[0] == 200
    eventually(a.is_asleep, PATIENCE)
    a.variables["STANDIN_OPEN"] = "all"  # as when someone replaces the program of a variant's `path`
    for _ in range(3):
        status, body = a.ask(**KEY)
        assert status == 503 and "does not check its API key" in body
        eventually(a.is_asleep, PATIENCE)
    assert a.loads == 2 and "does not check its API key" in RunFolder(a.run).failure().cause
    del a.variables["STANDIN_OPEN"]
    RunFolder(a.run).request(LOAD)
    assert a.ask(**KEY)[0] == 200


@pytest.fixture
def pem(tmp_path):
    path, request = tmp_path / "a b.pem", "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout -"
    path.write_bytes(subprocess.run(["openssl", *request.split()], capture_output=True, check=True).stdout)
    return path


@pytest.mark.parametrize(("opened", "status"), [("", 200), ("all", 503)])
def test_the_key_is_tried_over_tls_too(keyed, pem, opened, status):
    a = keyed("a", "--tls", f"--certificate={pem}", STANDIN_OPEN=opened)
    a.context = ssl.create_default_context(cafile=pem)
    assert a.ask(**KEY)[0] == status and ("does not check its API key" in a.log) == bool(opened)


def test_it_serves_tls_and_says_so_of_a_bad_certificate(model, pem):
    a = model("a", "--tls", f"--certificate={pem}")
    a.context = ssl.create_default_context(cafile=pem)
    assert a.ask()[0] == 200
    status, body = model("b", "--tls", "--certificate=/missing.pem").ask()
    assert status == 503 and "cannot load certificate" in body


def test_the_least_recently_used_idle_model_leaves(model):
    a, b, c = (model(name) for name in "abc")
    for one in (a, b, a, c):
        one.use()
    assert ["Unloading" in one.log for one in (a, b)] == [False, True]
    answer = a.stream(4)
    c.use()
    assert b.ask()[0] == 200 and is_whole(answer)
    assert ["Unloading" in one.log for one in (a, c)] == [False, True]


def test_a_running_answer_is_finished_first(model):
    a, b = (model(name, "--drain-timeout=1", gib=20) for name in "ab")
    answer = a.stream(8)
    assert b.ask()[0] == 200 and is_whole(answer)


def test_busy_models_over_several_cards_all_get_turns_and_stay_for_a_while(model):
    models = [model(name, gib=20, on=on) for name, on in zip("abcd", [(0,), (1,), (0, 1), (1, 0)], strict=True)]
    answers = {one.name: 0 for one in models}

    def client(one):
        while min(answers.values()) < 40:
            assert is_whole(one.stream(0.05))
            answers[one.name] += 1

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(client, models * 3))
    assert all(answers[one.name] > 10 * one.loads and "failed" not in one.log for one in models)


def test_a_client_that_gives_up_costs_no_load(model):
    a, b = (model(name, gib=20) for name in "ab")
    answer, waiting = a.stream(6), b.send()
    eventually(lambda: "to make room" in b.log, PATIENCE)
    waiting.close()
    eventually(b.is_asleep, PATIENCE)
    assert is_whole(answer) and a.ask()[0] == 200 and (a.loads, b.loads) == (1, 0)


def test_no_model_leaves_for_one_that_would_not_fit_anyway(model, simulated):
    simulated([CARDS[0]._replace(unlisted=10 * GIB), CARDS[1]])
    a, b = model("a"), model("b", f"--need={19 * GIB}", gib=20)
    assert a.ask()[0] == 200 and "GiB free, and the model needs" in b.ask()[1] and "Unloading" not in a.log


def test_memory_that_a_stranger_holds_counts(model, simulated):
    simulated([CARDS[0]._replace(unlisted=10 * GIB), CARDS[1]])
    a, b = model("a"), model("b")
    assert a.ask()[0] == b.ask()[0] == 200 and "Unloading" in a.log


def test_a_failed_load_is_answered_with_its_cause_and_not_repeated_at_once(model):
    a = model("a", STANDIN_FAILURE='ValueError: the "$cause", née so')
    for _ in range(6):
        status, body = a.ask()
        assert status == 503 and 'the "$cause", née so' in json.loads(body)["error"]["message"]
    assert int(a.send().getresponse().headers["Retry-After"]) > 0
    eventually(a.is_asleep, PATIENCE)
    assert a.loads == 2


def test_a_model_whose_first_answer_was_bad_is_asked_again(model):
    a = model("a", STANDIN_ANSWER="")
    assert all("The answer is empty" in a.ask()[1] for _ in range(2))


def test_clients_are_answered_even_without_nginx(model):
    status, body = model("a", "--nginx=/missing").ask()
    assert status == 503 and "Cannot run /missing" in json.loads(body)["error"]["message"]


def test_restarts_under_steady_requests_lose_none(model):
    a, over = model("a"), threading.Event()

    def client(_):
        while not over.is_set():
            assert is_whole(a.stream(0.2))

    with ThreadPoolExecutor(6) as pool:
        results = pool.map(client, range(6))
        try:
            for count in (1, 2, 3):
                eventually(lambda count=count: a.log.count("Loading" if count == 2 else "Serving") >= count, PATIENCE)
                a.process.terminate()
                eventually(lambda count=count: a.starts > count, PATIENCE)
        finally:
            over.set()
        list(results)


def test_a_crash_fails_its_own_request_only(model):
    a = model("a")
    status, body = a.ask("POST", "/v1/completions", {"prompt": "POISON"})
    assert (status, json.loads(body)["error"]["code"]) == (502, "request_failed") and a.ask()[0] == 200


def test_a_model_that_gets_no_room_in_time_says_so_and_does_not_queue_again(model):
    a, b = model("a", gib=20), model("b", "--timeout=2", gib=20)
    shorter = "from ansible_collections.gpulab.llm.plugins.module_utils._launcher import neighbours"
    shorter += "; neighbours.LONGEST_STAY = 0"
    b.argv[b.argv.index(MAIN)] = f"{shorter}; {MAIN}"
    answer = a.stream(12)
    status, body = b.ask()
    assert status == 503 and "llm-a did not finish answering" in body and b.log.count("to make room") == 1
    assert is_whole(answer)
