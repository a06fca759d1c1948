"""`tune` on a host behind a gateway, with a stand-in whose speed follows from its flags."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from testlab import hosts, runs
from testlab.borrowers import states
from testlab.gateway import gateway_host
from testlab.load import steady_clients
from testlab.runs import eventually

NAME, CHAT = "tuning", "/v1/chat/completions"
TRAITS = {"serve": 0.05, "-tokens 8192": 0.01, "-tokens 16384": "hangs", "ngram": 0.001, '"ngram"': "dies when full"}
SMALL = {
    "model": "/srv/models/Qwen3-0.6B",
    "memory": "8G",
    "context": 2048,
    "env": {"STANDIN_TRAITS": json.dumps(TRAITS)},
}
MODELS = [
    {**SMALL, "name": "m", "gpus": [0], "served_names": ["twin", "only"]},
    {**SMALL, "name": "twin", "gpus": [1]},
    {**SMALL, "name": "nap", "gpus": [1], "state": "on_demand"},
]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    variables = {"llm_models": MODELS, "llm_lending": {"groups": []}}
    with gateway_host(tmp_path_factory.mktemp(NAME), NAME, "bookworm", variables, old_python=True) as gateway:
        yield gateway


def tune(lab, model="m", *options, **variables):
    return runs.run(lab.inventory, "tune", *options, llm_tune=model, **variables)


def files():
    return hosts.check(NAME, "sudo sh -c 'cat /etc/systemd/system/llm-*.service /var/lib/gpulab/state.json'")


def is_back(lab):
    """With its own settings, and with no engine of a trial left."""
    is_ready = states(NAME)["m"] == "ready" and lab.ask(CHAT, {"model": "only"}).status == 200
    return is_ready and "--port 27000" not in hosts.check(NAME, "ps -efww")


def test_check_mode_lists_the_trials_and_restarts_nothing(lab):
    before = hosts.check(NAME, "systemctl show llm-m -P InvocationID")
    run = tune(lab, "m", "--check")
    assert run.changed == 0 and "for up to 30 min" in run.output and "max-num-batched-tokens 8192" in run.output
    assert hosts.check(NAME, "systemctl show llm-m -P InvocationID") == before
    assert "Did you mean `nap`?" in tune(lab, "napp").output


def test_it_finds_the_best_that_holds_through_a_dropped_connection_and_leaves_the_lab_as_it_was(lab, tmp_path):
    before, stream = files(), lab.open(CHAT, {"model": "only", "seconds": 12})
    with (
        steady_clients(NAME, "http://127.0.0.1:4000", "sk-staff", ["twin"], threads=1) as outcomes,
        ThreadPoolExecutor() as pool,
    ):
        tuning = pool.submit(tune, lab, llm_tune_to=str(tmp_path / "found.json"), llm_tune_time="1h")
        eventually(lambda: tuning.done() or states(NAME)["m"] == "lent")
        assert stream.read().endswith(b"[DONE]\n\n")
        eventually(lambda: lab.ask(CHAT, {"model": "only"}).error == (503, "model_lent"))
        assert lab.run().changed == 0 and "another tuning" in tune(lab).output
        hosts.drop_session_of(NAME, "call tuning.follow")
        run = tuning.result()
    assert run.changed == 0 and set(outcomes) == {"whole"} and "The connection dropped" in run.output
    found = json.loads((tmp_path / "found.json").read_text())
    assert found["best"] == {"args": {"max-num-batched-tokens": 8192}} and found["format"] == 1, run.output
    assert "exited with status 1" in run.output.partition("Rejected: ")[2]
    assert found["trials"][0]["memory"]["used"] == pytest.approx(found["trials"][0]["memory"]["planned"], rel=0.05)
    assert files() == before and is_back(lab)


@pytest.mark.parametrize(
    "mishap",
    [
        "sudo touch -d '4 minutes ago' /run/gpulab/tunings/llm-m.json",
        "sudo systemctl kill --kill-who=main --signal=KILL llm-m",
        # Between two trials the card is free at once, and the tuning need not notice a loan of a few milliseconds.
        "sudo gpulab borrow --gpus 0 -- timeout 120 sh -c "
        "'until grep -q borrowed /var/lib/gpulab/models/llm-m/tuning.json; do sleep 0.1; done'",
        "reboot",
    ],
)
def test_after_a_killed_run_the_model_comes_back_by_itself(lab, mishap):
    hosts.check(NAME, "sudo rm -f /run/gpulab/tunings/*")
    assert tune(lab, kill_at="Trial 1").status < 0
    eventually(lambda: hosts.ssh(NAME, "pgrep -f 'call tuning.follo[w]'").returncode)
    assert states(NAME)["m"] == "lent"
    hosts.reboot(NAME) if mishap == "reboot" else hosts.check(NAME, mishap)
    with hosts.tunnel(NAME, 4000) as port:
        eventually(lambda: is_back(type(lab)(NAME, None, port)), 120)


def test_a_sleeping_model_turns_its_clients_away_meanwhile_and_sleeps_again(lab):
    port = next(one for one in json.loads(hosts.check(NAME, "gpulab status --json"))["models"] if one["name"] == "nap")[
        "url"
    ]
    ask = f"curl -s --oauth2-bearer sk-models --json '{{}}' {port}/chat/completions"
    with ThreadPoolExecutor() as pool:
        tuning = pool.submit(tune, lab, "nap", llm_tune_time="1m")
        eventually(lambda: tuning.done() or states(NAME)["nap"] == "lent", pause=0.1)
        assert "being tuned" in hosts.check(NAME, ask)
        assert tuning.result().changed == 0
    eventually(lambda: states(NAME)["nap"] == "asleep")
    assert "Paris" in hosts.check(NAME, ask)
