"""The hub, through the real huggingface_hub, against one on loopback."""

import json
import os
import subprocess
import sys

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._models.source import ModelError
from ansible_collections.gpulab.llm.plugins.plugin_utils._model.hub import Hub
from ansible_collections.gpulab.llm.plugins.plugin_utils._types.spec import HubId
from planning import ROOT, described
from simulation import models
from simulation.hub import COMMIT, FakeHub
from testlab.hosts import free_port

REPO = HubId("org/model", None)
JUNK = dict.fromkeys(("pytorch_model.bin", "onnx/model.onnx", "README.md", "original/x.safetensors"), models.small(0))


@pytest.mark.parametrize("name", ["Qwen3.6-27B", "Qwen3.6-27B-Q4_K_M.gguf"])
def test_metadata_alone_tells_what_the_files_would(name):
    files = models.files_of(name)
    with FakeHub({REPO.repo: {**files, **JUNK}}) as hub:
        commit, found = Hub(hub.url, None).describe(REPO, "main")
    assert commit == COMMIT and found.items() <= described(files, "").items()
    assert hub.sent < 2**21


def test_a_mirror_that_ignores_ranges_is_not_read_to_the_end():
    with FakeHub({REPO.repo: models.files_of("Qwen3-8B")}) as hub:
        hub.honours_ranges = False
        assert Hub(hub.url, None).describe(REPO, "main")[1]["config"]["hidden_size"] == 4096
    assert hub.sent < 2**27


@pytest.mark.parametrize(
    ("repo", "revision", "token", "words"),
    [
        ("org/model", "main", None, "is gated.*Set `llm_hf_token`"),
        ("org/model", "main", "hf_wrong", "is gated.*has access"),
        ("org/modle", "main", "hf_right", "does not exist"),
        ("org/model", "v9", "hf_right", "no revision `v9`"),
    ],
)
def test_refusals_are_named(repo, revision, token, words, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_right")  # the controller's own must not stand in for the host's
    with FakeHub({REPO.repo: models.files_of("Qwen3-8B")}, "hf_right") as hub, pytest.raises(ModelError, match=words):
        Hub(hub.url, token).describe(HubId(repo, None), revision)


def test_a_mirror_that_names_a_commit_it_lacks_gives_that_of_its_files():
    with FakeHub({REPO.repo: models.files_of("Qwen3-8B")}) as hub:
        hub.named_commit = "7" * 40
        assert Hub(hub.url, None).describe(REPO, "main")[0] == COMMIT


def test_a_busy_hub_is_asked_again_and_never_taken_for_a_broken_network(monkeypatch):
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda _: None)
    with FakeHub({REPO.repo: models.files_of("Qwen3-8B")}) as hub:
        hub.refusals = 2
        assert Hub(hub.url, None).describe(REPO, "main")[0] == COMMIT
        hub.refusals = 100
        with pytest.raises(ModelError, match=r"too many requests.*`llm_hf_token`"):
            Hub(hub.url, None).describe(REPO, "main")


def test_a_download_from_a_busy_hub_is_tried_again(tmp_path):
    (tmp_path / "request").write_text(json.dumps({"repo": REPO.repo, "commit": COMMIT, "files": {"w": 3}}))
    script = ROOT / "plugins/module_utils/_apply/scripts/hub_download.py"
    with FakeHub({REPO.repo: {"w": models.File(b"abc", 3)}}) as hub:
        hub.refusals = 1
        argv = [sys.executable, "-I", script, tmp_path / "request", tmp_path]
        subprocess.run(argv, env={"HF_ENDPOINT": hub.url}, check=True)
    assert (tmp_path / "w").read_bytes() == b"abc"


def test_no_network_is_named_without_the_mirrors_password():
    with pytest.raises(ModelError, match="cannot read org/model") as caught:
        Hub(f"http://user:hunter2@127.0.0.1:{free_port()}", None).describe(REPO, "main")
    assert "hunter2" not in str(caught.value)


def test_a_download_resumes_and_never_keeps_a_wrong_file(tmp_path):
    data, folder = os.urandom(300_000), tmp_path / "weights"
    (tmp_path / "request").write_text(json.dumps({"repo": REPO.repo, "commit": COMMIT, "files": {"w": len(data)}}))
    script = ROOT / "plugins/module_utils/_apply/scripts/hub_download.py"
    folder.mkdir()
    with FakeHub({REPO.repo: {"w": models.File(data, len(data))}}) as hub:

        def download(already):
            (folder / "w.partial").write_bytes(already)
            argv, environment = [sys.executable, "-I", script, tmp_path / "request", folder], {"HF_ENDPOINT": hub.url}
            return subprocess.run(argv, env=environment, capture_output=True, text=True).stdout

        assert "does not match its checksum" in download(b"wrong") and not list(folder.iterdir())
        download(data[:100_000])
    assert (folder / "w").read_bytes() == data and hub.reads[-1] == ("w", 100_000)
