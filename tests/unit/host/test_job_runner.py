import json
import os
import re
import subprocess
import sys
import tempfile

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._apply.jobs import JobRunner
from ansible_collections.gpulab.llm.plugins.module_utils._apply.runner import run
from ansible_collections.gpulab.llm.plugins.module_utils._contract.job import REFUSED_PREFIX
from ansible_collections.gpulab.llm.plugins.module_utils._status.causes import causal_line, with_fix
from planning import ROOT


@pytest.fixture
def cause_of(tmp_path, capfd):
    """Gives what is reported of a job whose one step is this failing script."""

    def cause(script):
        job = {
            "folder": str(tmp_path / "result"),
            "steps": [{"title": "convert", "argv": ["sh", "-c", script], "user": None}],
            "resumes": False,
            "build_folder": None,
            "caches": [],
            "env": {},
        }
        (tmp_path / "job.json").write_text(json.dumps(job))
        assert run(str(tmp_path)) == 1
        return with_fix(causal_line(capfd.readouterr().out.splitlines()))

    return cause


@pytest.mark.parametrize("write", ["echo", "printf"], ids=["after a line", "within a line"])
def test_a_killed_step_is_put_down_to_ram(cause_of, write):
    cause = cause_of(f"{write} 'INFO:gguf:writing'; kill -9 $$")
    assert cause.startswith("error: it died of signal 9. ") and "ran out of RAM" in cause


def test_a_step_that_exits_keeps_its_last_words(cause_of):
    assert cause_of("echo 'no such tensor'; exit 9") == "no such tensor"


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        ("echo noise >&2", ({}, None)),
        (f"""echo '{REFUSED_PREFIX}{{"m": "no"}}'; exit 1""", ({"m": "no"}, None)),
        ("printf 'Traceback\\nImportError: torch\\n' >&2; exit 1", ({}, "ImportError: torch")),
        ("exit 3", ({}, "status 3")),
    ],
)
def test_a_check_that_crashes_is_not_taken_for_consent(tmp_path, monkeypatch, script, verdict):
    (tmp_path / "systemd-run").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "systemd-run").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    folder = tempfile.TemporaryDirectory(dir=tmp_path)
    monkeypatch.setattr(tempfile, "TemporaryDirectory", lambda **_: folder)
    job = {"id": "1", "inputs": {}, "env": {}, "reads": [], "writes": "/opt", "user": None}
    assert JobRunner({**job, "dry_run": {"user": "gpulab", "argv": ["check"]}}).dry_run() == verdict


def test_a_job_opens_its_own_log_as_systemd_may_not_under_selinux(tmp_path):
    job = {
        "folder": str(tmp_path / "result"),
        "resumes": False,
        "build_folder": None,
        "caches": [],
        "env": {},
        "user": None,
    }
    steps = [{"title": "one", "argv": ["sh", "-c", "echo out; echo err >&2; exit 1"], "user": None}]
    (tmp_path / "job.json").write_text(json.dumps({**job, "steps": steps}))
    (tmp_path / "log").touch()
    main = "from ansible_collections.gpulab.llm.plugins.module_utils._entry.main import main; main()"
    subprocess.run(
        [sys.executable, "-c", main, "job", tmp_path], env={**os.environ, "PYTHONPATH": f"{ROOT}/collections"}
    )
    assert (tmp_path / "log").read_text() == "==> 1/1 one\nout\nerr\n"
    ours = [*ROOT.glob("plugins/**/*.py"), *ROOT.glob("roles/*/templates/*")]
    assert [path.name for path in ours if re.search("Standard(Output|Error)=", path.read_text())] == []
