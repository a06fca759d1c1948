"""`gpulab usage --since` takes the spans that the inventory takes."""

import argparse
import time

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._cli.usage import moment


@pytest.mark.parametrize(("typed", "seconds"), [("7d", 604800), ("1.5h", 5400), ("1h30m", 5400), ("2 days", 172800)])
def test_a_span_counts_back_from_now(monkeypatch, typed, seconds):
    monkeypatch.setattr(time, "time", lambda: 1e9)
    assert moment(typed) == 1e9 - seconds


def test_a_number_without_a_unit_is_refused():
    with pytest.raises(argparse.ArgumentTypeError, match="give a span"):
        moment("7")
