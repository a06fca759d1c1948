import json
import subprocess
import urllib.request

from planning import ROOT


def make(*words):
    return subprocess.run(["make", *words], cwd=ROOT, capture_output=True, text=True, check=True).stdout


def test_the_demo_answers_and_goes_away():
    try:
        printed = make("demo")
        assert "Paris" in printed.rpartition("capital of France?")[2]
        address, key = (
            line.split()[-1] for line in printed.splitlines() if line.startswith(("The lab's page", "Its key"))
        )
        request = urllib.request.Request(f"{address}status.json", headers={"Authorization": f"Bearer {key}"})
        assert json.load(urllib.request.urlopen(request))["models"][0]["state"] == "ready"
        assert "Rome" in make("demo-ask", "Q=What is the capital of Italy?")
    finally:
        make("demo-down")
    assert not list(ROOT.glob("build/hosts/demo*"))
