"""The launcher as a process with the stand-in engine as its child, and its parts."""

import asyncio
import contextlib
import fcntl
import http.client
import itertools
import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._contract.events import read_event
from ansible_collections.gpulab.llm.plugins.module_utils._contract.paths import FAILURE_COUNT, START_RECORD
from ansible_collections.gpulab.llm.plugins.module_utils._contract.records import read_start_record, write_parser_flags
from ansible_collections.gpulab.llm.plugins.module_utils._engines import ENGINES_ON_HOST
from ansible_collections.gpulab.llm.plugins.module_utils._engines.vllm.guard import RequireKey
from ansible_collections.gpulab.llm.plugins.module_utils._launcher import devices
from ansible_collections.gpulab.llm.plugins.module_utils._launcher.backoff import Backoff
from ansible_collections.gpulab.llm.plugins.module_utils._launcher.cards import Obstacle
from ansible_collections.gpulab.llm.plugins.module_utils._launcher.peer_link import NodeStops, PeerLink
from ansible_collections.gpulab.llm.plugins.module_utils._status.failures import last_failure
from ansible_collections.gpulab.llm.plugins.module_utils._status.journal import LogLine
from ansible_collections.gpulab.llm.plugins.module_utils._survey.deployed import _shown_features
from ansible_collections.gpulab.llm.plugins.module_utils._system.files import read_text
from planning import ROOT
from simulation.hardware import GIB, RTX3090, V100, cards
from testlab.hosts import free_port

PATIENCE = 30  # seconds, which only a failing test waits for
CARDS = cards(V100, RTX3090, RTX3090)
LAUNCHER = """
import sys
from ansible_collections.gpulab.llm.plugins.module_utils._entry.main import main
from ansible_collections.gpulab.llm.plugins.module_utils._launcher import cards
cards.CARD_LOCKS = sys.argv.pop(1)
main()
"""
# As on a busy host, the launcher gets no time until its child has ended.
STARVED = """
import subprocess
class Popen(subprocess.Popen):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.wait()
subprocess.Popen = Popen
"""


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Unit:
    """Stands where systemd would, and starts the launcher once."""

    def __init__(self, folder, variables):
        self.folder, self.port, self.process = folder, free_port(), None
        paths = f"{ROOT}/collections:{ROOT}/molecule"
        self._variables = {**variables, "PATH": os.defpath, "PYTHONPATH": paths, "RUNTIME_DIRECTORY": str(folder)}
        (folder / FAILURE_COUNT).write_text("9")  # so that it waits longest for an obstacle to pass

    def start(self, *options, engine=None, flags=(), launcher=LAUNCHER, **variables):
        own = ["--address=127.0.0.1", f"--port={self.port}", "--model=m", "--probe=chat", *options]
        stand_in = [sys.executable, "-c", "from simulation.engine import main; main()"]
        stand_in += ["serve" if any("--card" in option for option in options) else "--model=m", f"--port={self.port}"]
        argv = [sys.executable, "-c", launcher, str(self.folder), "launch", *own, "--", *(engine or stand_in), *flags]
        with open(self.folder / "log", "w") as log:
            self.process = subprocess.Popen(argv, env={**self._variables, **variables}, stdout=log, stderr=log)
        return self

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def says(self, words):
        """Waits until it does, or has passed the point where it could."""
        eventually(lambda: words in self.log or "Serving" in self.log or self.process.poll() is not None)
        assert words in self.log
        return self

    def fails_with(self, words):
        assert self.says(words).process.wait(PATIENCE) == 1

    def request(self, method, path, **headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            return response.status, response.read()

    def cards(self):
        return json.loads(self.request("GET", "/placement")[1])["cards"]


@pytest.fixture
def unit(tmp_path, simulated):
    unit = Unit(tmp_path, simulated(CARDS))
    yield unit
    if unit.process:
        unit.process.terminate()
        unit.process.wait(PATIENCE)


def test_the_engine_lands_on_its_own_card_though_one_before_it_is_lost(unit, simulated):
    simulated([CARDS[0]._replace(state="lost"), *CARDS[1:]])
    assert unit.start(f"--card={CARDS[2].uuid}").says("Serving").cards() == [CARDS[2].uuid]


def test_an_engine_that_is_to_run_on_the_cpu_is_told_so_in_a_way_that_vllm_takes(unit):
    unit.start(engine=["sh", "-c", 'echo "cards: [$CUDA_VISIBLE_DEVICES]"']).says("cards: [-1]")


def test_the_words_of_an_engine_that_dies_at_once_count_as_the_cause(unit):
    unit.start(engine=["sh", "-c", "echo ImportError: libcudart; exit 1"], launcher=STARVED + LAUNCHER)
    unit.fails_with("exited with status 1")
    events = map(read_event, unit.log.splitlines())
    assert "ImportError: libcudart" in last_failure([LogLine(0, "run", text, event, False) for event, text in events])


def test_a_model_waits_for_its_weights_and_starts_once_they_are_there(unit, tmp_path):
    unit.start(f"--weights={tmp_path}/config.json").says("Its weights are missing")
    assert "Loading" not in unit.log
    (tmp_path / "config.json").touch()
    unit.says("Serving")


def test_a_model_is_not_loaded_onto_a_card_that_is_too_full(unit, simulated):
    simulated([CARDS[0]._replace(unlisted=25 * GIB)])
    unit.start(f"--card={CARDS[0].uuid}", f"--need={10 * GIB}").says("GiB free, and the model needs 10.0")
    assert "Loading" not in unit.log


THINKS = ["--kind=vllm", "--feature=tools", "--feature=reasoning"]
PARSER = ["--reasoning-parser", "qwen3"]


def started_with(unit):
    """The engine's flags, and the features that the start has recorded."""
    eventually((unit.says("Serving").folder / START_RECORD).exists)
    return json.loads(unit.request("GET", "/placement")[1])["argv"], read_start_record(unit.folder).features


def test_a_model_that_refuses_the_tools_that_it_offers_is_not_ready(unit):
    unit.start(*THINKS, STANDIN_NO_TOOLS="1").fails_with("It refuses a request with tools")


def test_one_that_offers_none_is_not_asked_for_them(unit):
    assert started_with(unit.start(STANDIN_NO_TOOLS="1", STATE_DIRECTORY=unit.folder))[1] == []


def test_a_weak_model_that_calls_no_tool_is_ready(unit):
    argv, features = started_with(unit.start(*THINKS, flags=PARSER, STATE_DIRECTORY=unit.folder))
    assert argv[-2:] == PARSER and features == ["tools", "reasoning"]


def test_the_users_reasoning_parser_may_not_empty_the_answer(unit):
    unit.start(*THINKS, flags=PARSER, STANDIN_NO_THOUGHT="1").fails_with("arrives as reasoning alone")


def test_ours_is_left_out_then_and_stays_out_for_these_weights(unit):
    for mark, tries_again in (("old", True), ("old", False), ("new", True)):
        variables = {"STANDIN_NO_THOUGHT": "1", "STATE_DIRECTORY": unit.folder}
        unit.start(*THINKS, f"--reasoning-fallback={mark}", flags=PARSER, **variables).says("Serving")
        eventually(lambda mark=mark: read_start_record(unit.folder).lost_answers == mark)
        argv, features = started_with(unit)
        assert not {*PARSER} & {*argv} and features == ["tools"] and ("Trying again" in unit.log) == tries_again
        unit.process.terminate()
        unit.process.wait(PATIENCE)


def test_llama_cpp_does_without_its_own_parser_of_thoughts():
    assert ENGINES_ON_HOST["llama_cpp"].without_reasoning(["server"]) == ["server", "--reasoning-format", "none"]


def test_what_a_start_has_shown_does_not_speak_for_an_edited_unit(unit):
    started_with(unit.start(*THINKS, "--reasoning-fallback=m", STATE_DIRECTORY=unit.folder))
    line = "[Service]\nExecStart=runtime launch --port=1 --address=a {} --reasoning-fallback=m -- vllm\n"
    shown = [
        _shown_features(line.format(" ".join(its)), read_start_record(unit.folder)) for its in (THINKS, THINKS[:2])
    ]
    assert shown == [["tools", "reasoning"], None]


def test_the_parsers_that_the_engine_has_chosen_join_its_command(unit, tmp_path):
    write_parser_flags(tmp_path / "parsers.json", {"tools": ["--tool-call-parser", "hermes"]})
    argv, features = started_with(unit.start(f"--parsers={tmp_path}/parsers.json", STATE_DIRECTORY=unit.folder))
    assert argv[-2:] == ["--tool-call-parser", "hermes"] and features == ["tools"]


def is_locked(path):
    with open(path) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def test_a_model_has_its_card_to_itself_while_it_loads(unit, tmp_path):
    (lock := tmp_path / CARDS[0].uuid).touch()
    unit.start(f"--card={lock.name}", STANDIN_SECONDS="3600").says("Loading")
    assert is_locked(lock)


def test_a_model_that_serves_lets_the_next_one_load(unit, tmp_path):
    (lock := tmp_path / CARDS[0].uuid).touch()
    unit.start(f"--card={lock.name}").says("Serving")
    eventually(lambda: not is_locked(lock))


def test_another_programs_server_on_the_port_never_passes_for_the_model(unit):
    with socket.create_server(("127.0.0.1", unit.port)):
        unit.start().fails_with("Another program listens on port")


@pytest.mark.parametrize(("answer", "said", "ready"), [("Paris", "Serving", True), ("", "The answer is empty", False)])
def test_systemd_hears_of_readiness_only_after_a_sane_answer(unit, answer, said, ready):
    name, heard = f"gpulab-test-{os.getpid()}-{unit.port}", []
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{name}")
        systemd.settimeout(PATIENCE)
        unit.start(NOTIFY_SOCKET=f"@{name}", STANDIN_ANSWER=answer)
        while not (heard and heard[-1].startswith(("READY=1", "STATUS=The answer"))):
            heard.append(systemd.recv(4096).decode())
    assert ("READY=1" in heard) == ready and said in unit.log


def test_a_server_of_another_account_that_takes_the_port_meanwhile_is_not_sent_the_key(unit):
    """To a launcher that takes itself for another account, its own engine is such a server."""
    launcher = f"import os; os.geteuid = lambda: 12345\n{LAUNCHER}"
    unit.start("--key-variable=LLAMA_API_KEY", "--timeout=2", launcher=launcher, GPULAB_API_KEY="k")
    unit.fails_with("It did not load in 2 s")


def test_the_engine_gets_the_key(unit, tmp_path):
    (tmp_path / "api_key").write_text("GPULAB_API_KEY=secret\n")
    unit.start("--key-variable=LLAMA_API_KEY", CREDENTIALS_DIRECTORY=str(tmp_path)).says("Serving")
    assert unit.request("POST", "/v1/completions")[0] == 401
    assert unit.request("POST", "/v1/completions", Authorization="Bearer secret")[0] == 200


def test_a_model_whose_key_is_missing_does_not_start_open(unit, tmp_path):
    unit.start("--key-variable=LLAMA_API_KEY", CREDENTIALS_DIRECTORY=str(tmp_path)).fails_with("API key is missing")
    assert "Loading" not in unit.log


def start_with_key(unit, *options, **variables):
    return unit.start("--key-variable=LLAMA_API_KEY", *options, GPULAB_API_KEY="secret", **variables)


def test_a_fork_of_llama_cpp_gets_its_key_in_a_file_and_no_flag_of_ours_that_it_lacks(unit):
    program = unit.folder / "llama-server"
    program.write_text(f"#!{sys.executable}\nfrom simulation.engine import main\nmain()\n")
    program.chmod(0o755)
    engine = [str(program), "--model=m", f"--port={unit.port}", "--offline"]
    fork = ("--kind=llama_cpp", "--key-flag=--api-key-file", "--optional-flag=--offline")
    start_with_key(unit, *fork, engine=engine, STANDIN_FORK="1").says("Serving")
    assert unit.request("POST", "/v1/chat/completions")[0] == 401 and "secret" not in unit.log


@pytest.mark.parametrize(
    ("task", "opened"),
    [
        ("chat", "all"),
        ("chat", "any-key"),
        ("chat", "/v1/chat/completions"),
        ("completion", "/v1/completions"),
        ("embedding", "/v1/embeddings"),
        ("rerank", "/v1/rerank"),
        ("classify", "/classify"),
        ("transcription", "/v1/audio/transcriptions"),
    ],
)
def test_an_engine_that_ignores_its_key_is_stopped(unit, task, opened):
    start_with_key(unit, f"--probe={task}", "--prompt=Hi", "--expect=Paris", STANDIN_OPEN=opened)
    assert unit.says("does not check its API key").process.wait(PATIENCE) == 78
    assert "Serving" not in unit.log and "LLAMA_API_KEY" in unit.log and "secret" not in unit.log
    with pytest.raises(ConnectionRefusedError):
        unit.request("GET", "/health")


def test_a_restart_by_systemd_does_not_open_such_an_engine_again_and_a_run_tries_anew(unit):
    start_with_key(unit, STANDIN_OPEN="all").says("does not check its API key").process.wait(PATIENCE)
    for _ in range(2):
        start_with_key(unit, launcher=f"import time; time.sleep = lambda _: None\n{LAUNCHER}", STANDIN_OPEN="all")
        assert unit.process.wait(PATIENCE) == 78 and "does not check its API key" in unit.log
        assert "Loading" not in unit.log
    (unit.folder / FAILURE_COUNT).unlink()
    start_with_key(unit).says("Serving")


def test_an_error_is_no_proof_that_the_key_is_checked(unit):
    fails = "import simulation.engine as e; b = e.BaseHTTPRequestHandler; r = b.send_response"
    fails += "; b.send_response = lambda self, status: r(self, 500 if status == 401 else status); e.main()"
    start_with_key(unit, engine=[sys.executable, "-c", fails, "--model=m", f"--port={unit.port}"])
    unit.fails_with("with 500, and not with 401")


def test_an_engine_that_exits_with_0_has_failed_and_leaves_no_worker(unit, tmp_path):
    engine = ["sh", "-c", f'sleep {2 * PATIENCE} & echo $! >"$0"', str(tmp_path / "worker")]
    unit.start(engine=engine).fails_with("The engine exited with status 0")
    status = Path("/proc", (tmp_path / "worker").read_text().strip(), "status")
    eventually(lambda: not (text := read_text(status)) or "zombie" in text)


def streaming(unit, seconds, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", unit.port, timeout=PATIENCE)
    connection.request("POST", "/v1/completions", json.dumps({"seconds": seconds}), headers)
    return connection.getresponse()


def test_a_stop_waits_for_a_running_answer_and_refuses_new_ones(unit):
    answer = streaming(unit.start("--drain-timeout=60").says("Serving"), 3)
    unit.process.terminate()
    eventually(lambda: "Draining" in unit.log or unit.process.poll() is not None)
    with pytest.raises(ConnectionRefusedError):
        unit.request("GET", "/health")
    assert answer.read().endswith(b"[DONE]\n\n") and unit.process.wait(PATIENCE) == 0


IMPATIENT = f"""
from ansible_collections.gpulab.llm.plugins.module_utils._launcher import drain
drain._QUIET_SECONDS, drain._SECONDS_BETWEEN_LOOKS = 1, 0.1
{LAUNCHER}"""


@pytest.mark.parametrize("options", [(), ("--kind=vllm", f"--card={CARDS[0].uuid}")], ids=["llama.cpp", "vllm"])
def test_a_stop_waits_for_answers_and_not_for_connections_without_a_key(unit, options):
    start_with_key(unit, "--kind=llama_cpp", "--drain-timeout=3600", *options, launcher=IMPATIENT).says("Serving")
    with contextlib.ExitStack() as strangers:
        for sent in (b"", b"GET /health HTTP/1.1\r\nHo", b"POST /health HTTP/1.1\r\nContent-Length: 9\r\n\r\n{"):
            strangers.enter_context(socket.create_connection(("127.0.0.1", unit.port))).sendall(sent)
        answer = streaming(unit, 4, Authorization="Bearer secret")
        unit.process.terminate()
        assert answer.read().endswith(b"[DONE]\n\n") and unit.process.wait(PATIENCE) == 0
    assert "carry no request" in unit.log


def test_a_stop_waits_for_every_connection_if_the_engine_does_not_say_what_it_works_on(unit):
    unit.start("--kind=vllm", "--drain-timeout=60", launcher=IMPATIENT).says("Serving")  # its metrics are llama.cpp's
    answer = streaming(unit, 3)
    unit.process.terminate()
    assert answer.read().endswith(b"[DONE]\n\n") and unit.process.wait(PATIENCE) == 0


def test_a_stop_waits_no_longer_than_it_may(unit):
    answer = streaming(unit.start("--drain-timeout=1").says("Serving"), 3600)
    unit.process.terminate()
    assert unit.process.wait(PATIENCE) == 0 and b"[DONE]" not in answer.read() and "raise `drain_timeout`" in unit.log


def test_an_engine_that_hangs_is_ended_so_that_systemd_starts_it_anew(unit):
    unit.start("--hang-timeout=1", f"--card={CARDS[0].uuid}").says("Serving")
    with contextlib.suppress(OSError, http.client.HTTPException):  # on a slow machine it passes for hung already
        unit.request("GET", "/become/hung")
    assert unit.process.wait(PATIENCE) == 1 and "The engine hangs" in unit.log


@pytest.mark.parametrize(
    ("tokens_a_step", "answers", "alive"), [(1, False, True), (0, True, True), (0, False, False)],
    ids=["busy", "idle", "hung"],
)  # fmt: skip
def test_vllm_lives_while_it_works_or_answers(tokens_a_step, answers, alive):
    tokens = itertools.count(0, tokens_a_step)
    probe = SimpleNamespace(get=lambda *_: f"vllm:prompt_tokens_total {next(tokens)}\n", answers=lambda _: answers)
    watchdog = ENGINES_ON_HOST["vllm"].watchdog(probe, PATIENCE)
    assert [watchdog.shows_life(PATIENCE) for _ in range(3)] == [True, alive, alive]


def test_pauses_grow_with_each_failure_up_to_a_minute_and_are_forgotten(tmp_path, monkeypatch):
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(tmp_path))
    pauses = []
    for _ in range(12):
        pauses.append(Backoff().pause)
        Backoff().note("It failed.")
    assert pauses == sorted(pauses) and pauses[0] < pauses[1] and pauses[-1] <= 60
    Backoff().forget()
    assert Backoff().pause == pauses[0]


@pytest.mark.parametrize("stops", [0, 1], ids=["head", "worker"])
def test_when_one_node_stops_the_other_notices(stops):
    port = free_port()
    nodes = [PeerLink(["127.0.0.1", "127.0.0.2"], rank, port) for rank in range(2)]
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda node: node.meet(PATIENCE), nodes))
    nodes.pop(stops).cut()
    with pytest.raises(Obstacle, match="all nodes start anew"):
        eventually(nodes[0].check)


def test_a_worker_that_is_stopped_waits_for_the_head_to_drain():
    port = free_port()
    head, worker = nodes = [PeerLink(["127.0.0.1", "127.0.0.2"], rank, port) for rank in range(2)]
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda node: node.meet(PATIENCE), nodes))
        waiting = threads.submit(worker.wait_for_the_head, 2 * PATIENCE)
        with pytest.raises(NodeStops):
            eventually(head.check)
        assert not waiting.done()
        head.cut()
        waiting.result(PATIENCE)


def test_a_cards_link_follows_it_to_another_device_and_goes_with_it(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "CARD_LINKS", str(tmp_path))
    devices._link({"GPU-a": "../nvidia0", "GPU-b": "../nvidia1"})
    devices._link({"GPU-b": "../nvidia0"})
    assert {link.name: os.readlink(link) for link in tmp_path.iterdir()} == {"GPU-b": "../nvidia0"}


@pytest.fixture
def guarded(monkeypatch):
    """Gives what a request gets first: a status, a closed websocket, or through to the engine."""
    monkeypatch.setenv("VLLM_API_KEY", "secret")

    def outcome(path, authorization=None, kind="http", method="POST"):
        sent = []

        async def send(message):
            sent.append(message.get("status", message["type"]))

        async def engine(*_):
            sent.append("through")

        headers = [(b"authorization", authorization.encode())] if authorization else []
        scope = {"type": kind, "method": method, "path": path, "headers": headers}
        asyncio.run(RequireKey(engine)(scope, None, send))
        assert "through" not in sent[1:]
        return sent[0]

    return outcome


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/invocations", "/tokenize", "/health/../invocations"])
def test_every_route_of_vllm_wants_the_key(guarded, path):
    assert {guarded(path, method=method) for method in ("POST", "GET", "HEAD", "PUT", "DELETE")} == {401}
    assert guarded(path, kind="websocket") == "websocket.close"
    assert guarded(path, "Bearer secret") == "through"


@pytest.mark.parametrize("authorization", ["Bearer", "Bearer ", "Bearer sec", "Bearer secret2", "Basic secret"])
def test_only_the_whole_key_will_do(guarded, authorization):
    assert guarded("/v1/chat/completions", authorization) == 401


def test_health_is_told_without_the_key(guarded):
    assert guarded("/health") == "through"
