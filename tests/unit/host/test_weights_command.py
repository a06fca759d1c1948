"""`gpulab weights --prune` deletes nothing that is needed, or that is not ours."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._apply import store
from ansible_collections.gpulab.llm.plugins.module_utils._contract import locks
from ansible_collections.gpulab.llm.plugins.module_utils._contract.records import mark_finished
from fake_host import RUNNING
from planning import STATE, Lab
from simulation.hardware import RTX3090, cards


class Host:
    def __init__(self, fake):
        self.fake, self.store, self.lab = fake, fake.root / "weights", Lab(cards(RTX3090, RTX3090))
        self.lab.hub = {(f"org/{name}", "main"): (name * 40, "Qwen3-0.6B") for name in "abcd"}

    def apply(self, *models, **options):
        for job in self.lab.apply(list(models), llm_weights_dir=str(self.store), **options).changes.jobs:
            if job.for_weights:
                self.finish(Path(job.folder), job.files)
        self.fake.deploy(self.lab)
        os.utime(self.fake.path(STATE), (2**31, 2**31))

    def finish(self, folder, files):
        folder.mkdir(parents=True)
        for name in files:
            (folder / name).write_text("12345")
        mark_finished(folder, "It", list(files))

    def prune(self, *words):
        return self.fake.gpulab("--weights-dir", str(self.store), "weights", *(words or ["--prune"]))

    @property
    def left(self):
        return "".join(sorted(path.name[-1] for path in self.store.glob("hub/*")))


def model(repo, name="m", **more):
    return {"name": name, "model": f"org/{repo}", "memory": "4G", **more}


@pytest.fixture
def host(fake_host, monkeypatch, tmp_path):
    monkeypatch.setattr(locks, "HOST_LOCKS", str(tmp_path))
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    made = Host(fake_host)
    made.apply(model("a"))
    made.apply(model("b"))
    return made


def test_it_lists_what_is_used_and_frees_the_rest(host):
    host.apply(model("b"), model("c", "off", state="stopped"))
    listed = json.loads(host.prune("--json")[1])["weights"]
    assert {one["path"][-1]: one["used_by"] for one in listed} == {"a": [], "b": ["m"], "c": ["off"]}
    assert host.left == "abc" and host.prune()[0] == 0 and host.left == "bc"


def test_the_last_good_units_weights_stay_while_an_edit_is_undecided(host):
    plan = host.lab.plan([model("c")], llm_weights_dir=str(host.store))
    host.fake.write(STATE, plan.changes.state["text"])
    host.fake.path("/etc/systemd/system/llm-m.service").unlink()
    assert host.prune()[0] == 0 and host.left == "b"


def test_the_download_that_a_conversion_is_made_from_stays(host):
    host.apply(model("b"), {"name": "c", "model": "org/c", "engine": "llama_cpp"})
    assert host.prune()[0] == 0 and host.left == "bc" and list(host.store.glob("converted/*/model.gguf"))


def test_files_that_are_not_ours_stay_and_no_link_is_followed(host, tmp_path):
    (folder,) = host.store.glob("hub/*a/*")
    (tmp_path / "outside").mkdir()
    others = [folder / "notes.txt", tmp_path / "outside/own", host.store / "own.gguf", host.store / "hub/README"]
    for path in others:
        path.write_text("mine")
    (folder / "link").symlink_to(tmp_path / "outside")
    mark_finished(folder, "It", ["config.json", "link/own", "../../../own.gguf", str(others[1])])
    assert host.prune()[0] == 0 and all(map(Path.exists, others)) and not (folder / "config.json").exists()


def test_what_a_job_or_a_process_uses_or_a_run_has_just_fetched_stays(host):
    (folder,) = host.store.glob("hub/*a/*")
    with (folder / "config.json").open() as file, subprocess.Popen(["sleep", "60"], stdin=file) as reader:
        file.close()
        host.prune()
        reader.kill()
    host.fake.write("/var/lib/gpulab/jobs/1/job.json", json.dumps({"steps": [str(folder)]}))
    host.fake.units["gpulab-job-1.service"] = RUNNING
    host.prune()
    del host.fake.units["gpulab-job-1.service"]
    os.utime(host.fake.path(STATE), (0, 0))
    assert host.prune()[0] == 0 and host.left == "ab"


def test_nothing_goes_while_the_state_is_damaged_or_the_disk_is_shared(host, monkeypatch):
    good = host.fake.path(STATE).read_text()
    host.fake.write(STATE, "{")
    assert host.prune()[0] == 1
    host.fake.write(STATE, good)
    mounts = f"/dev/a / ext4 rw\nserver:/x {host.store.parent} nfs4 rw\n"
    monkeypatch.setattr(store, "read_text", lambda path: mounts if path.name == "mounts" else "")
    assert host.prune()[0] == 1 and host.left == "ab"
