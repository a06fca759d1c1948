"""What `gpulab` says names the true cause."""

import re

import pytest
from fake_host import RUNNING
from planning import Lab, described
from simulation import models
from simulation.hardware import RTX3090, cards
from testlab.runs import unwrapped

M = "/srv/models/"
UNIT = "llm-m.service"
TIME = r"20\d\d-\d\d-\d\d \d\d:\d\d:\d\d"
CORE = "(EngineCore_DP0 pid=812) ERROR 12-20 10:00:01 [core.py:843] "
WRAPPER = [
    "(APIServer pid=700) Traceback (most recent call last):",
    '(APIServer pid=700)   File "/x/utils.py", line 9, in wait_for_engine_startup',
    "(APIServer pid=700)     raise RuntimeError(",
    "(APIServer pid=700) RuntimeError: Engine core initialization failed. See root cause above.",
]


def traceback(exception, prefix=CORE):
    lines = ["Traceback (most recent call last):", '  File "/x/core.py", line 1, in run', "    except ValueError: x"]
    return [prefix + line for line in [*lines, *exception.split("\n")]]


@pytest.fixture
def host(fake_host, tmp_path):
    """It serves a model whose files are there."""
    files = models.files_of("Qwen3-0.6B")
    folder, lab = str(models.write(tmp_path / "model", files)), Lab(cards(RTX3090, RTX3090))
    lab.paths[folder] = described(files, folder)
    lab.apply({"model": folder, "gpus": [1]}, llm_engines=[{"name": "stock", "source": {"path": "/bin/true"}}])
    fake_host.lab, fake_host.model = lab, tmp_path / "model"
    return fake_host.deploy(lab)


def doctor(host):
    return unwrapped(host.gpulab("doctor")[1])


def after_a_failed_start(host, lines, status=1):
    host.log(UNIT, "gpulab: Loading the model", *lines, f"gpulab: failed: The engine exited with status {status}.")
    host.units[UNIT] = {"ActiveState": "activating", "SubState": "auto-restart", "InvocationID": "1"}
    return doctor(host)


@pytest.mark.parametrize(
    ("lines", "cause", "fix"),
    [
        (
            traceback(
                "pydantic_core._pydantic_core.ValidationError: 1 validation error for ModelConfig\n"
                "  Value error, Pass `trust_remote_code=True` [type=value_error]\n    For further information",
                "(APIServer pid=700) ",
            ),
            "for ModelConfig: Value error, Pass `trust_remote_code=True` [type=value_error].",
            "`trust-remote-code: true`",
        ),
        (
            traceback("ValidationError: 2 validation errors for CacheConfig\nblock_size\n  Input should be 16", ""),
            "CacheConfig: block_size: Input should be 16.",
            "",
        ),
        (
            [*traceback("triton.runtime.errors.OutOfResources: out of resource: shared memory"), *WRAPPER],
            ": triton.runtime.errors.OutOfResources: out of resource: shared memory.",
            "16-bit `dtype`",
        ),
        ([*traceback("\x1b[31mKeyboardInterrupt\x1b[0m"), *WRAPPER], ": KeyboardInterrupt.", ""),
        (["W failed to read the cache, which is no error", "Killed"], ": Killed.", "ran out of RAM"),
        (traceback("torch.OutOfMemoryError: CUDA out of memory."), ": torch.OutOfMemoryError", "Lower `context`"),
    ],
)
def test_a_failed_start_quotes_its_cause_with_the_time_and_a_fix(host, lines, cause, fix):
    said = after_a_failed_start(host, lines)
    assert re.search(f"Its log says, at {TIME}", said) and cause in said and fix in said


@pytest.mark.parametrize(("verdict", "ago"), [("died of signal 9", 1), ("exited with status 1", 300)])
def test_a_clients_error_is_not_taken_for_the_cause(host, verdict, ago):
    host.log(UNIT, "gpulab: Loading the model", "gpulab: Serving m on port 8000", ago=900)
    host.log(UNIT, *traceback("ValueError: the prompt is too long"), ago=ago)
    host.log(UNIT, f"gpulab: failed: The engine {verdict}.")
    host.log(UNIT, "gpulab: Loading the model", "gpulab: Serving m on port 8000", run="2")
    host.units[UNIT] = {**RUNNING, "InvocationID": "2", "NRestarts": "1"}
    assert re.search(f"{verdict}. That was at {TIME}", doctor(host)) and "too long" not in doctor(host)


def test_a_start_that_begins_while_the_log_is_read_is_not_taken_for_the_last(host, monkeypatch):
    def restarting(*arguments):
        host.log(UNIT, "gpulab: Loading the model", run="2")
        host.units[UNIT] = {**RUNNING, "InvocationID": "2"}
        return read(*arguments)

    read = host._journal
    monkeypatch.setattr(host, "_journal", restarting)
    assert "ValueError: the cause" in after_a_failed_start(host, ["ValueError: the cause"])


def test_an_earlier_failure_is_not_taken_for_the_last(host):
    after_a_failed_start(host, ["ValueError: long ago"])
    host.log(UNIT, "gpulab: Loading the model", "gpulab: Serving m on port 8000", run="2")
    host.units[UNIT] = {**RUNNING, "InvocationID": "3", "NRestarts": "2"}
    assert re.search(f"ended from outside, at {TIME}", doctor(host)) and "long ago" not in doctor(host)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda model: model.rename(model.with_name("moved")), "model is missing"),
        (lambda model: (model / "model-00002-of-00002.safetensors").unlink(), "lacks 1 of 2 shards"),
        (lambda model: (model / "model-00002-of-00002.safetensors").write_bytes(b""), "is empty"),
        (lambda model: (model / "config.json").chmod(0o600), "cannot read"),
    ],
)
def test_doctor_sees_weights_that_the_next_start_will_miss(host, damage, words):
    assert doctor(host) == "Nothing is wrong.\n"
    damage(host.model)
    assert re.match(f"Error: model m: Its weights will not load .*{words}", doctor(host))


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_stopped_model_shows_its_cards(fake_host, by_hand):
    lab = Lab(cards(RTX3090, RTX3090))
    lab.apply({"model": M + "Qwen3-8B", "gpus": [1], "state": "stopped"})
    fake_host.deploy(lab).units[UNIT].update(RUNNING if by_hand else {})
    assert re.search(r"\nm +(ready|stopped) +vllm/stock +1 ", fake_host.gpulab("status")[1])
    assert fake_host.json("command", "m")["env"]["CUDA_VISIBLE_DEVICES"] == "1"
