"""Whole tunings, through the real planner, against an engine whose speed is a known function of its flags."""

import random

import pytest
import yaml
from ansible_collections.gpulab.llm.plugins.module_utils._contract.tuning import unmeasured
from ansible_collections.gpulab.llm.plugins.plugin_utils._tuning import trials
from ansible_collections.gpulab.llm.plugins.plugin_utils._tuning.report import document, result_text
from ansible_collections.gpulab.llm.plugins.plugin_utils._tuning.search import Tournament
from tuned import GGUF, subject_of

LOAD_SECONDS = 20
THREADS, BATCH, SHORT = "--threads 8 ", "--ubatch-size 2048 ", "--spec-ngram-mod-n-max 16 "
GAINS = {THREADS: 1.6, "--threads 4 ": 1.3, BATCH: 1.15, "--ubatch-size 4096 ": 1.05, "ngram-mod ": 0.9, SHORT: 1.4}


class Host:
    """By words of the command line, `gains` has factors of speed, and `faults` what goes wrong."""

    def __init__(self, seed, gains, faults=(), noise=0.02, drift=0.0):
        self.chance, self.gains, self.faults = random.Random(seed), gains, dict(faults)
        self.noise, self.drift, self.now, self.trials = noise, drift, 0.0, []

    def call(self, name, trial=None, **_):
        return {"is_over": True, "result": trial and self.run(trial), "ended": None}

    def run(self, trial):
        self.trials.append(trial)
        line = " ".join([*trial["argv"], ""])
        faults = {fault for words, fault in self.faults.items() if words in line}
        seconds = 10 * self.chance.lognormvariate(0, self.noise) * (1 + self.drift) ** len(self.trials)
        for words, gain in self.gains.items():
            seconds /= gain if words in line else 1
        if "hangs" in faults:
            self.now += trial["seconds"]
            return unmeasured("It did not end in its time.")
        self.now += LOAD_SECONDS + min(seconds, trial["cut_after"])
        if "crashes" in faults or ("crashes when full" in faults and trial["stress"]):
            return unmeasured("The engine died of signal 6.")
        found = {**unmeasured(), "seconds": min(seconds, trial["cut_after"]), "is_cut": seconds > trial["cut_after"]}
        answers = (
            ["!!!!!!!!" if "is wrong" in faults else "Paris is"] * 6
            if found["seconds"] < trial["answers_below"]
            else []
        )
        return {**found, "answers": answers, "rounds": 1, "load_seconds": LOAD_SECONDS, "first_token_seconds": 0.1}


@pytest.fixture(scope="module")
def lab_and_subject():
    return subject_of({**GGUF, "gpus": "cpu", "context": 4096, "args": {"t": 64}}, cores=16)


@pytest.fixture
def tune(lab_and_subject, monkeypatch):
    def run(host, seconds=1800):
        monkeypatch.setattr(trials.time, "monotonic", lambda: host.now)
        subject = lab_and_subject[1]
        bench = trials.HostBench(subject, "agents", seconds, host.call, lambda _: None)
        found = Tournament(bench, subject.parameters("agents"))
        bench.begin()
        found.run()
        result = document("m", "lab", bench, found)
        return {**result, "text": result_text(result, bench)}

    return run


def line_of(lab_and_subject, result):
    """Once its printed lines are pasted."""
    pasted = yaml.safe_load(result["text"].partition("run site.yml:")[2]) or {}
    assert pasted == result["best"]
    entry = {**GGUF, "gpus": "cpu", "context": 4096, "args": {"t": 64}, **pasted}
    return " ".join([*lab_and_subject[0].plan(entry)["m"]["argv"], ""])


@pytest.mark.parametrize("seed", range(10))
def test_it_finds_the_best(tune, lab_and_subject, seed):
    result = tune(Host(seed, GAINS))
    assert {words for words in GAINS if words in line_of(lab_and_subject, result)} == {
        THREADS,
        BATCH,
        SHORT,
        "ngram-mod ",
    }
    assert result["gain"] == pytest.approx(1.6 * 1.15 * 0.9 * 1.4, rel=0.06) and not result["ended"]


@pytest.mark.parametrize(("noise", "drift"), [(0.02, 0), (0.1, 0), (0.02, -0.01)])
def test_where_all_are_equal_it_recommends_nothing(tune, noise, drift):
    results = [tune(Host(seed, {}, noise=noise, drift=drift)) for seed in range(40)]
    assert sum(not one["best"] and "Nothing has proved faster" in one["text"] for one in results) >= 38


@pytest.mark.parametrize("fault", ["crashes", "crashes when full", "hangs", "is wrong"])
@pytest.mark.parametrize("words", [THREADS, SHORT])
def test_a_fast_setting_that_fails_is_rejected_and_the_rest_is_kept(tune, lab_and_subject, fault, words):
    result = tune(Host(1, GAINS, {words: fault}), 3600)
    line = line_of(lab_and_subject, result)
    assert words not in line and BATCH in line and "Rejected: " in result["text"]


def test_what_changes_answers_is_listed_apart_and_never_recommended(tune):
    result = tune(Host(1, {"--cache-type-k q8_0": 3}))
    assert not result["best"] and [one["speed"] > 2 for one in result["trials"] if one["changes_answers"]] == [True]
    assert "kv_cache_dtype q8_0" in result["text"].partition("These change answers")[2]


@pytest.mark.parametrize("seconds", [60, 150, 300])
def test_it_ends_in_time_for_the_model_to_load_again_and_recommends_only_what_it_has_proved(tune, seconds):
    host = Host(1, GAINS)
    result = tune(host, seconds)
    assert host.now + LOAD_SECONDS <= seconds and "Raise `llm_tune_time`" in result["text"]
    assert bool(result["best"]) == any(trial["stress"] for trial in host.trials) == (seconds >= 300)


def test_a_loser_is_cut_short_and_its_series_ends(tune):
    host = Host(1, {BATCH: 0.01})
    assert "< 0.8" in tune(host)["text"] and host.now < 600
    assert not any("--ubatch-size 4096" in " ".join(trial["argv"]) for trial in host.trials)


def test_current_settings_that_are_too_slow_to_measure_are_cured(tune, lab_and_subject):
    result = tune(Host(1, {"--threads 64 ": 0.001}))
    assert "--threads 64 " not in line_of(lab_and_subject, result) and "at least" in result["text"]


def test_one_trial_that_met_a_busy_host_neither_hides_a_gain_nor_adds_to_it(tune):
    host = Host(1, {THREADS: 1.6})
    undisturbed = host.run
    host.run = lambda trial: {
        **(found := undisturbed(trial)),
        "seconds": found["seconds"] * (5 if len(host.trials) == 1 else 1),
    }
    assert tune(host)["gain"] == pytest.approx(1.6, rel=0.06)


def test_a_gain_that_a_failed_setting_had_hidden_is_still_found(tune, lab_and_subject):
    class Hiding(Host):
        def run(self, trial):
            self.gains = {THREADS: 9} if THREADS in " ".join([*trial["argv"], ""]) else {BATCH: 2}
            return super().run(trial)

    line = line_of(lab_and_subject, tune(Hiding(1, {}, {THREADS: "crashes when full"}, noise=0), 3600))
    assert BATCH in line and THREADS not in line
