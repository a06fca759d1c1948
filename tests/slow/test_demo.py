import subprocess

from planning import ROOT


def make(*words):
    return subprocess.run(["make", *words], cwd=ROOT, capture_output=True, text=True, check=True).stdout


def test_the_demo_answers_and_goes_away():
    try:
        assert "Paris" in make("demo").rpartition("capital of France?")[2]
        assert "Rome" in make("demo-ask", "Q=What is the capital of Italy?")
    finally:
        make("demo-down")
    assert not (ROOT / "build/hosts/demo").exists()
