"""The engines are asked again, and say what tests/oracle has recorded."""

import json
import os
import subprocess

import pytest
from oracle_replay import VARIANTS, answers
from planning import ROOT


@pytest.mark.parametrize("lock", VARIANTS)
def test_the_recorded_answers_are_the_engines(lock, tmp_path):
    subprocess.run(["make", f"build/{lock}/ready"], cwd=ROOT, check=True)
    ask = [ROOT / f"build/{lock}/bin/python", "-m", "oracle.ask", lock, tmp_path]
    subprocess.run(ask, env={**os.environ, "PYTHONPATH": str(ROOT / "tools")}, check=True)
    assert json.loads((tmp_path / lock / "answers.json").read_text()) == answers(lock)
