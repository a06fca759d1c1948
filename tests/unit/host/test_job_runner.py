import json

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._causes import causal_line, with_fix
from ansible_collections.gpulab.llm.plugins.module_utils._runtime.job import run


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
