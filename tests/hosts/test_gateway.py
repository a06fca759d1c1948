"""Real llama.cpp on two hosts, behind the gateway. The first is the gateway too."""

import contextlib
import functools
import json
import ssl
import subprocess

import anthropic
import openai
import pytest
import yaml
from testlab import hosts, runs
from testlab.pair import linked_hosts

FIRST, SECOND = NAMES = ("lab1", "lab2")
KEY = "sk-test-gateway"
SMOL = {"name": "smol", "model": "HuggingFaceTB/SmolLM2-135M-Instruct", "variant": "cpu", "context": 512}
VECTORS = {
    "name": "vectors",
    "model": "/srv/smol.gguf",
    "listen": "0.0.0.0",
    "task": "embedding",
    "args": "--pooling mean",
    "verify": {"prompt": "a cat"},
}
QUESTION = {
    "messages": [{"role": "user", "content": "What is the capital of France?"}],
    "max_tokens": 8,
    "temperature": 0,
}


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    models = {
        FIRST: [SMOL],
        SECOND: [
            {**SMOL, "model": "/srv/smol.gguf", "listen": "0.0.0.0", "served_names": ["smol", "org/second"]},
            {**SMOL, **VECTORS},
        ],
    }
    (folder / "host_vars").mkdir()
    for name in NAMES:
        variables = {"llm_models": models[name], "llm_api_key": f"sk-test-${name}", "llm_gateway_api_key": KEY}
        (folder / f"host_vars/{name}.yml").write_text(yaml.safe_dump(variables))
    with linked_hosts(folder, NAMES, groups={"llm_gateway": {"hosts": {FIRST: None}}}) as inventory:
        run = functools.partial(runs.run, inventory)
        assert run("site", "--check", "--limit", FIRST).changed and hosts.ssh(FIRST, "ls /etc/gpulab").returncode
        assert run("site", "--limit", FIRST).changed
        reach = [f"ssh -F {hosts.ssh_config(name)} {name}" for name in NAMES]
        copy = f"{reach[0]} 'cat /var/lib/gpulab/weights/converted/*/*.gguf' | {reach[1]} 'sudo dd of=/srv/smol.gguf'"
        subprocess.run(copy, shell=True, check=True, stdin=subprocess.DEVNULL)
        served = run("site", "-vvv", "--diff")
        assert served.changed and "sk-test" not in served.output
        yield run


@pytest.fixture
def client(play):
    with hosts.tunnel(FIRST, 4000) as port:
        yield openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key=KEY, max_retries=0)


def answer(client, model="smol", **more):
    return client.chat.completions.create(model=model, **QUESTION, **more).choices[0].message.content


def tokens_made(name):
    metrics = hosts.check(name, f"curl -fsS --oauth2-bearer 'sk-test-${name}' localhost:8000/metrics")
    return float(metrics.rpartition("\nllamacpp:tokens_predicted_total ")[2].split()[0])


def test_it_lists_the_models_and_wants_its_key(client):
    assert [model.id for model in client.models.list()] == ["org/second", "smol", "vectors"]
    for call in (lambda other: other.models.list(), answer):
        with pytest.raises(openai.AuthenticationError):
            call(client.with_options(api_key=f"sk-test-${FIRST}"))
    assert "401" in hosts.ssh(FIRST, "curl -fsS -d {} localhost:4000/v1/completions").stderr
    with pytest.raises(openai.NotFoundError, match="There is no model"):
        answer(client, "constructor")


def test_one_name_on_two_hosts_is_balanced(client):
    before = list(map(tokens_made, NAMES))
    assert all("Paris" in answer(client, prompt_cache_key=f"conversation {n}") for n in range(4))
    assert all(tokens_made(name) > count for name, count in zip(NAMES, before, strict=True))


def test_it_streams(client):
    counting = {"prompt": "One, two, three,", "max_tokens": 400, "extra_body": {"ignore_eos": True}}
    with client.completions.create(model="org/second", stream=True, **counting) as stream:
        next(stream)
        slots = hosts.check(SECOND, f"curl -fsS --oauth2-bearer 'sk-test-${SECOND}' localhost:8000/slots")
    # So the first piece came before the last was made.
    assert any(slot["is_processing"] for slot in json.loads(slots))


def recorded():
    rows = json.loads(hosts.check(FIRST, "sudo gpulab usage --json --by user"))["rows"]
    return [sum(row[key] for row in rows) for key in ("prompt_tokens", "completion_tokens", "requests", "uncounted")]


@contextlib.contextmanager
def counted():
    """The test puts the engine's own counts into the list."""
    before, counts = recorded(), []
    yield counts
    runs.eventually(lambda: recorded() != before)
    assert [now - then for now, then in zip(recorded(), before, strict=True)] == [*counts, 1, 0] and counts[0] > 0


def test_the_recorded_tokens_are_the_engines_own(client):
    asks = [
        functools.partial(client.chat.completions.create, model="smol", **QUESTION),
        functools.partial(client.completions.create, model="smol", prompt="One, two,", max_tokens=9, temperature=0),
    ]
    for ask in asks:
        with counted() as counts:
            usage = ask().usage
            counts += [usage.prompt_tokens, usage.completion_tokens]
        for options in ({}, {"stream_options": {"include_usage": True}}):
            with counted() as again:
                chunks = list(ask(stream=True, **options))
                again += counts
            assert options or all(chunk.choices for chunk in chunks)
    for stream in (False, True):
        with counted() as counts:
            answer = client.responses.create(model="smol", input="Name a city.", max_output_tokens=16, stream=stream)
            usage = (list(answer)[-1].response if stream else answer).usage
            counts += [usage.input_tokens, usage.output_tokens]
    with counted() as counts:
        counts += [client.embeddings.create(model="vectors", input=["a cat", "a dog"]).usage.prompt_tokens, 0]


def test_so_they_are_for_anthropics_client(client):
    other = anthropic.Anthropic(base_url=str(client.base_url).removesuffix("v1/"), api_key=KEY, max_retries=0)
    question = {"model": "smol", "messages": QUESTION["messages"], "max_tokens": 8}

    def streamed():
        with other.messages.stream(**question) as stream:
            return stream.get_final_message()

    for ask in (lambda: other.messages.create(**question), streamed):
        with counted() as counts:
            usage = (message := ask()).usage
            counts += [usage.input_tokens + (usage.cache_read_input_tokens or 0), usage.output_tokens]
        assert message.content[0].text
    assert other.messages.count_tokens(model="smol", messages=question["messages"]).input_tokens == counts[0]


def test_a_route_outside_v1_and_a_deep_body_reach_the_engine(client):
    tokens = client.post(
        str(client.base_url).replace("v1/", "tokenize"), body={"model": "smol", "content": "a cat"}, cast_to=object
    )
    assert len(tokens["tokens"]) == 2
    assert "Paris" in answer(client, extra_body={"schema": json.loads('{"a":' * 100 + "1" + "}" * 100)})


def test_the_other_host_tells_its_state_to_the_gateway_alone(client):
    status = client.get(str(client.base_url).replace("v1/", "status.json"), cast_to=object)
    assert [(host["name"], host["state"]) for host in status["hosts"]] == [(FIRST, "ok"), (SECOND, "ok")]
    told = {"name": "org/second", "state": "ready", "task": "chat", "features": [], "context": 512, "places": 4}
    assert {key: status["models"][0][key] for key in told} == told
    assert hosts.ssh(SECOND, "curl -fsSk -m 3 https://192.0.2.2:4001/models").returncode


def test_it_takes_a_prompt_of_a_megabyte(client):
    with pytest.raises(openai.BadRequestError, match=r"2621\d\d tokens"):  # the engine's own count
        client.completions.create(model="org/second", prompt=" cat" * 2**18)
    assert "Paris" in answer(client, extra_body={"padding": "x" * 2**22})


@pytest.mark.parametrize("name", NAMES)
def test_answers_go_on_when_one_host_stops(client, name):
    hosts.check(name, "sudo systemctl stop llm-smol")
    try:
        assert all("Paris" in answer(client) for _ in range(4))
        if name == SECOND:
            with pytest.raises(openai.InternalServerError, match="No host that has this model answers"):
                answer(client, "org/second")
    finally:
        hosts.check(name, "sudo systemctl start llm-smol")


def test_doctor_finds_a_model_that_is_down_on_another_host_and_says_when_it_cannot_look(play):
    assert hosts.check(FIRST, "gpulab doctor").startswith("Note: The gateway's backends were not checked")
    assert "The gateway cannot use" not in hosts.check(FIRST, "sudo gpulab doctor")
    hosts.check(SECOND, "sudo systemctl stop llm-vectors")
    try:
        runs.eventually(lambda: f"cannot use vectors on {SECOND}" in hosts.check(FIRST, "sudo gpulab doctor"))
    finally:
        hosts.check(SECOND, "sudo systemctl start llm-vectors")


def test_a_run_without_the_other_host_keeps_its_models(play, client):
    assert play("site", "--limit", FIRST).changed == 0
    assert play("site", "--limit", FIRST, llm_api_key="rotated").changed and "Paris" in answer(client, "org/second")
    assert play("site", "--limit", FIRST).changed
    settings = hosts.ssh_config(SECOND).read_text()
    hosts.ssh_config(SECOND).write_text(f"Port {hosts.free_port()}\n{settings}")
    try:
        anew = {"ansible_ssh_args": "-C"}  # without the connection that Ansible keeps open
        run, status = play("site", "--limit", FIRST, **anew), play("status", **anew)
    finally:
        hosts.ssh_config(SECOND).write_text(settings)
    assert run.changed == 0 and f"{SECOND} does not answer" in run.output and "Paris" in answer(client, "org/second")
    assert f"{SECOND}: Error: It does not answer" in status.output and "llama_cpp/cpu" in status.output


def test_it_opens_no_other_port_and_hides_its_keys(play):
    assert "python" not in hosts.check(FIRST, "sudo ss -Hltnp 'not sport = 4000 and not sport = 4001'")
    assert hosts.ssh(FIRST, "ls /etc/gpulab/gateway || ls /run/gpulab-gateway").returncode
    assert "sk-test" not in hosts.check(FIRST, "systemctl cat gpulab-gateway; sudo journalctl -u gpulab-gateway")


def test_it_serves_tls_and_bad_settings_break_nothing(play, client):
    tls = {"llm_gateway_tls_certificate": "/etc/lab.crt", "llm_gateway_tls_key": "/etc/lab.key"}
    assert "cannot load certificate" in play("site", **tls).output and "Paris" in answer(client)
    assert "already in use" in play("site", llm_gateway_port=22).output and "Paris" in answer(client)
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=lab -addext subjectAltName=IP:127.0.0.1"
    certificate = hosts.check(FIRST, f"sudo openssl {request} -keyout /etc/lab.key | sudo tee /etc/lab.crt")
    assert play("site", "--limit", FIRST, **tls).changed
    trusting = openai.DefaultHttpxClient(verify=ssl.create_default_context(cadata=certificate))
    assert "Paris" in answer(
        client.with_options(base_url=str(client.base_url).replace("http", "https"), http_client=trusting)
    )
    assert (
        play("remove", "--limit", FIRST).changed
        and hosts.ssh(FIRST, "ls /etc/gpulab || pgrep -f 'wor[k] gateway'").returncode
    )
