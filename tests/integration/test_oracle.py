"""The plan, against what each pinned vLLM has said about the corpus. `make oracle` records that."""

import pytest
from oracle_replay import CASES, VARIANTS, all_ratios, answers, disagreements
from planning import ROOT

pytestmark = pytest.mark.parametrize("lock", VARIANTS)
# That release fails on this config.json, and runs other models of the same architecture.
KNOWN = {"vllm-cu12": ["mistralai/Ministral-3-3B-Instruct-2512"]}


def agreeing(lock):
    return [name for name, found in all_ratios(lock).items() if all(ratio.holds for ratio in found)]


def test_the_engine_was_asked_about_the_whole_corpus(lock):
    assert answers(lock).keys() == CASES.keys()


def test_the_cache_agrees_for_95_percent(lock):
    measured = [
        name for name in CASES if any("cache" in build for build in answers(lock)[name].get("cards", {}).values())
    ]
    assert len(agreeing(lock)) >= 0.95 * len(measured) > 0


def test_the_manual_has_that_figure(lock):
    assert f"| {len(all_ratios(lock))} | {len(agreeing(lock))} (" in (ROOT / "docs/measurements.md").read_text()


def test_each_miss_is_called_a_guess(lock):
    misses = [ratio for found in all_ratios(lock).values() for ratio in found if not ratio.holds]
    assert [ratio for ratio in misses if not ratio.is_guess] == []


def test_support_task_context_and_parallel_sizes_agree(lock):
    found = {name: words for name in CASES for words in disagreements(lock, name)}
    assert list(found) == KNOWN.get(lock, []), found
