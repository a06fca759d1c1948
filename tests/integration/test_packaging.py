"""The tarball and the wheel can be published, and each way to install works outside the checkout."""

import json
import os
import re
import subprocess
import sys
import tarfile
import zipfile

import installing
import pytest
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.keys import KEYS_OF_A_MODEL, KEYS_OF_THE_LAB
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.settings import VARIABLES
from installing import UV, attempt, galaxy_from_git, galaxy_from_tarball, pip_from_git, run, wheel
from planning import ROOT
from simulation import models

IMPORTER = ROOT / "build/importer/bin"
TO_RUN = ("meta/", "playbooks/", "plugins/", "roles/")
TO_READ = ("CHANGELOG.md", "COPYING", "README.md", "docs/", "examples/")
# What lies in a clone once someone has worked in it, or has followed the manual there.
LITTER = [
    ".venv/pyvenv.cfg", ".vault-password", ".mypy_cache/a", "build/a", "bundle/a", "dist/a", "plans/lab.json",
    "inventory.yml", "inventory/hosts.yml", "group_vars/all/vault.yml", "host_vars/lab.yml", "importer_result.json",
    "plugins/action/__pycache__/a.pyc",
]  # fmt: skip


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    copy = installing.commit_working_tree(tmp_path_factory.mktemp("repository"))
    for name in LITTER:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (copy / name).touch()
    return copy


@pytest.fixture(scope="module")
def tarball(repository, tmp_path_factory):
    return installing.build_tarball(repository, tmp_path_factory.mktemp("tarball"))


@pytest.fixture(scope="module", params=[wheel, pip_from_git, galaxy_from_tarball, galaxy_from_git])
def installed(request, repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    return folder, request.param(repository, folder)


def ours(*starts):
    return {name for name in installing.files_in_git(ROOT) if name.startswith(starts)}


def test_the_tarball_holds_the_collection_and_its_manual_and_nothing_else(tarball):
    with tarfile.open(tarball) as archive:
        held = {member.name for member in archive if not member.isdir()}
    assert held == ours(*TO_RUN, *TO_READ) | {"MANIFEST.json", "FILES.json"}


def test_the_wheel_holds_the_collection_and_nothing_else(repository, tmp_path):
    with zipfile.ZipFile(installing.build_wheel(repository, tmp_path)) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == {f"ansible_collections/gpulab/llm/{name}" for name in ours(*TO_RUN, "galaxy.yml")}


def test_galaxy_importer_accepts_the_tarball_without_a_warning(tarball, tmp_path):
    environment = {"PATH": f"{IMPORTER}:{os.defpath}", "HOME": str(tmp_path)}
    log = run(IMPORTER / "python", "-m", "galaxy_importer.main", tarball, cwd=tmp_path, environment=environment)
    assert "ansible-lint run complete" in log and not re.search("WARNING|ERROR", log), log
    contents = json.loads((tmp_path / "importer_result.json").read_text())["docs_blob"]["contents"]
    shown = {one["content_name"]: one for one in contents}
    assert shown["gpu_facts"]["doc_strings"]["doc"]["short_description"]
    assert all(f"gpulab.llm.{role}" in shown[role]["readme_html"] for role in ("plan", "serve", "gateway"))


def ansible_doc(installed, *arguments):
    """The names of the options and the results on the page."""
    folder, environment = installed
    page = run("ansible-doc", *arguments, cwd=folder, environment={**environment, "ANSIBLE_NOCOLOR": "1"})
    assert str(folder) in page
    return set(re.findall(r"(?m)^ *[-=] (\w+)", page))


def test_ansible_doc_shows_the_module(installed):
    assert {"ansible_facts", "gpu", "driver", "cards", "links"} <= ansible_doc(installed, "gpulab.llm.gpu_facts")


@pytest.mark.parametrize("role", ["plan", "serve", "gateway"])
def test_ansible_doc_shows_each_public_role_with_its_variables(installed, role):
    sections = ["gateway"] if role == "gateway" else ["models", "host", "controller"]
    wanted = {name for name, declared in VARIABLES.items() if declared.section in sections}
    wanted |= set() if role == "gateway" else {*KEYS_OF_A_MODEL, *KEYS_OF_THE_LAB}
    assert wanted == ansible_doc(installed, "-t", "role", f"gpulab.llm.{role}")


def play(playbook, folder, environment, variables):
    argv = ["ansible-playbook", "-i", "lab,", "-c", "local", f"gpulab.llm.{playbook}", "-e", variables]
    argv += ["-e", f"ansible_become=false ansible_python_interpreter={sys.executable}"]
    options = {"env": {**os.environ, **environment}, "stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
    return subprocess.run(argv, cwd=folder, stdout=subprocess.PIPE, text=True, **options).stdout


def test_it_runs_outside_the_checkout(installed, tmp_path):
    folder, environment = installed
    model = models.write(tmp_path / "model", models.files_of("Qwen3-8B"))
    variables = f"{{llm_models: [{{name: a, model: {model}}}], llm_assume_gpus: [3090]}}"
    assert "variant stock" in play("plan", tmp_path, environment, variables)
    assert "failed=0" in play("site", tmp_path, environment, "{}")
    assert not (folder / "ansible_collections/gpulab/llm/tests").exists()


@pytest.mark.parametrize(("module", "package"), [("pynvml", "nvidia-ml-py"), ("huggingface_hub", "huggingface-hub")])
def test_a_missing_controller_package_is_named(tmp_path, module, package):
    (tmp_path / "sitecustomize.py").write_text(f"import sys\nsys.modules[{module!r}] = None\n")
    environment = {"PYTHONPATH": str(tmp_path), "ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections")}
    variables = "{llm_models: [{name: a, model: org/repo}], llm_mirrors: {hub: 'http://127.0.0.1:9'}}"
    output = play("plan", tmp_path, environment, variables)
    assert f"pip install --upgrade {package}" in output and "Traceback" not in output


def test_uv_alone_gets_from_the_repository_to_a_plan(repository, tmp_path):
    """The README's command, with the Python of the tests in place of one that uv would download."""
    (command,) = re.findall(r"(?m)^~/.local/bin/uvx (.*gpulab.llm.plan)", (ROOT / "README.md").read_text())
    words = command.replace("../gpulab-llm", str(repository)).replace("3.11", sys.executable).split()
    variables = {"llm_models": [], "llm_assume_gpus": ["V100-32GB"], "llm_assume_ram": "64G"}
    (tmp_path / "inventory.yml").write_text(json.dumps({"all": {"hosts": {"lab": variables}}}))
    environment = {"PYTHONPATH": "", "UV_SYSTEM_CERTS": "1"}
    assert "sm70" in run(UV, "tool", "run", *words, cwd=tmp_path, environment=environment)


def test_an_ansible_core_that_is_too_old_is_refused_with_the_way_out():
    old = "import ansible.release as r; r.__version__ = '2.16.3'; from ansible.cli.playbook import main; main()"
    done = attempt(sys.executable, "-c", old, "-i", "examples/cpu.yml", "gpulab.llm.plan", cwd=ROOT)
    assert done.returncode and "this is 2.16.3" in done.stderr and "`uv tool install" in done.stderr
