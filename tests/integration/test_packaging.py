"""Each way to install gives a collection whose playbooks run outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from planning import ROOT
from simulation import models

UV = Path(sys.executable).with_name("uv")


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed to a repository of its own."""
    copy = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0")[:-1]:
        if os.path.lexists(ROOT / name):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name, follow_symlinks=False)
    for command in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m test"):
        run("git", *command.split(), cwd=copy)
    return copy


def wheel(repository, target):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", target / "dist", repository)  # through the sdist
    run(UV, "pip", "install", "--python", sys.executable, "--no-deps", "--target", target, *target.glob("dist/*.whl"))
    return {"PYTHONPATH": str(target)}


def pip_from_git(repository, target):
    pip = [ROOT / "build/uv/bin/pip", "--python", sys.executable, "install", "--no-deps", "--no-build-isolation"]
    run(*pip, "--target", target, f"git+file://{repository}")
    return {"PYTHONPATH": str(target)}


def galaxy_from_tarball(repository, target):
    run("ansible-galaxy", "collection", "build", "--output-path", target, repository, cwd=target)
    run("ansible-galaxy", "collection", "install", "-p", target, *target.glob("*.tar.gz"), cwd=target)
    return {"ANSIBLE_COLLECTIONS_PATH": str(target)}


def galaxy_from_git(repository, target):
    run("ansible-galaxy", "collection", "install", "-p", target, f"git+file://{repository}", cwd=target)
    return {"ANSIBLE_COLLECTIONS_PATH": str(target)}


def play(playbook, folder, environment, variables):
    argv = ["ansible-playbook", "-i", "lab,", "-c", "local", f"gpulab.llm.{playbook}", "-e", variables]
    argv += ["-e", f"ansible_become=false ansible_python_interpreter={sys.executable}"]
    options = {"env": {**os.environ, **environment}, "stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
    return subprocess.run(argv, cwd=folder, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.mark.parametrize("install", [wheel, pip_from_git, galaxy_from_tarball, galaxy_from_git])
def test_it_runs_outside_the_checkout(repository, tmp_path, install):
    environment = install(repository, tmp_path)
    model = models.write(tmp_path / "model", models.files_of("Qwen3-8B"))
    variables = f"{{llm_models: [{{name: a, model: {model}}}], llm_assume_gpus: [3090]}}"
    assert "variant stock" in play("plan", tmp_path, environment, variables)
    assert "failed=0" in play("site", tmp_path, environment, "{}")
    assert not (tmp_path / "ansible_collections/gpulab/llm/tests").exists()


@pytest.mark.parametrize(("module", "package"), [("pynvml", "nvidia-ml-py"), ("huggingface_hub", "huggingface-hub")])
def test_a_missing_controller_package_is_named(tmp_path, module, package):
    (tmp_path / "sitecustomize.py").write_text(f"import sys\nsys.modules[{module!r}] = None\n")
    environment = {"PYTHONPATH": str(tmp_path), "ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections")}
    variables = "{llm_models: [{name: a, model: org/repo}], llm_mirrors: {hub: 'http://127.0.0.1:9'}}"
    output = play("plan", tmp_path, environment, variables)
    assert f"pip install --upgrade {package}" in output and "Traceback" not in output
