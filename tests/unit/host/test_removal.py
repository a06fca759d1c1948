"""What the playbook `remove` takes from a host, and what it leaves to others."""

import os
import pwd
import subprocess
from types import SimpleNamespace

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._apply import removal
from ansible_collections.gpulab.llm.plugins.module_utils._contract import paths
from fake_host import RUNNING
from planning import UNITS, Lab
from simulation.hardware import RTX3090, cards

HASH, COMMIT = "0123456789ab", "1" * 40
INSTALL = f"/opt/installs/vllm-{HASH}/bin/vllm"
DOWNLOADS = [f"/data/hub/org--repo/{COMMIT}/model.gguf", f"/data/converted/repo-{HASH}/model.gguf"]
THEIRS = [
    *("/opt/installs/notes.txt", "/opt/cache/pip/wheel", "/opt/matlab/bin"),
    *("/data/thesis.gguf", "/data/converted/mine.gguf", "/data/hub/models--org--repo/blobs/abc"),
    *(f"{UNITS}llm-theirs.service", "/bin/gpulab"),
]


@pytest.fixture
def host(fake_host, monkeypatch):
    lab = Lab(cards(RTX3090))
    lab.apply({"model": "/srv/models/Qwen3-0.6B"}, llm_api_key="k")
    fake_host.deploy(lab).units["llm-theirs.service"] = RUNNING
    for path in [INSTALL, *DOWNLOADS, *THEIRS]:
        fake_host.write(path, "text")
    for name in ("_BY_MODEL", "_ELSEWHERE"):
        monkeypatch.setattr(removal, name, [str(fake_host.path(path)) for path in getattr(removal, name)])
    monkeypatch.setattr(paths, "COMMAND", str(fake_host.path("/bin/gpulab")))
    comments = {"gpulab": paths.ACCOUNT_COMMENT, "alice": "Alice"}
    monkeypatch.setattr(pwd, "getpwnam", lambda name: SimpleNamespace(pw_gecos=comments[name], pw_uid=os.getuid()))
    systemd, rmdir = subprocess.run, os.rmdir

    def run(argv, **options):
        return systemd(argv, **options) if argv[0] == "systemctl" else fake_host.commands.append(argv)

    def rmdir_in_the_fake(path, **options):
        if not os.path.isabs(path) or str(path).startswith(str(fake_host.root)):
            rmdir(path, **options)

    monkeypatch.setattr(subprocess, "run", run)
    monkeypatch.setattr(os, "rmdir", rmdir_in_the_fake)
    return fake_host


def remove(host, *, with_weights):
    """Returns which of the files are left."""
    folders = str(host.path("/opt")), str(host.path("/data"))
    found = removal.Removal(*folders, None, ["gpulab", "alice", "missing"], with_weights=with_weights)
    assert all(path.startswith(str(host.root)) for path in found.paths)
    found.carry_out()
    ours = [INSTALL, f"{UNITS}llm-m.service", "/etc/gpulab/keys/llm-m.service"]
    return [path for path in [*ours, *DOWNLOADS, *THEIRS] if host.path(path).exists()]


def test_weights_stay_unless_they_are_asked_for(host):
    assert remove(host, with_weights=False) == [*DOWNLOADS, *THEIRS]


def test_in_shared_folders_only_what_is_ours_goes(host):
    assert remove(host, with_weights=True) == THEIRS


def test_only_our_units_are_stopped_and_only_the_account_that_we_made_is_deleted(host):
    remove(host, with_weights=True)
    stopped = [word for argv in host.commands if argv[:2] == ["systemctl", "stop"] for word in argv]
    assert "llm-m.service" in stopped and "llm-theirs.service" not in stopped
    assert [argv for argv in host.commands if argv[0] == "userdel"] == [["userdel", "gpulab"]]


def test_a_link_with_a_name_of_ours_is_not_followed(host):
    link = host.path(f"/data/hub/org--repo/{'2' * 40}")
    link.symlink_to(host.path("/opt/matlab"))
    assert remove(host, with_weights=True) == THEIRS and not link.is_symlink()
