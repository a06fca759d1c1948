"""The ways to install the collection. Each takes a repository and a folder, and gives the environment that finds it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from planning import ROOT

UV = Path(sys.executable).with_name("uv")


def attempt(*argv, cwd=None, environment=None):
    """With Ansible's default configuration, as long as `cwd` has none."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")} | (environment or {})
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run(argv, cwd=cwd, env=env, text=True, **pipes)


def run(*argv, **options):
    done = attempt(*argv, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in_git(folder):
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=folder).split("\0")[:-1]
    return {name for name in names if os.path.lexists(folder / name)}


def commit_working_tree(copy):
    for name in files_in_git(ROOT):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name, follow_symlinks=False)
    for command in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m test"):
        run("git", *command.split(), cwd=copy)
    return copy


def build_wheel(repository, target):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", target / "dist", repository)  # through the sdist
    return next(target.glob("dist/*.whl"))


def build_tarball(repository, target):
    run("ansible-galaxy", "collection", "build", "--output-path", target, repository, cwd=target)
    return next(target.glob("*.tar.gz"))


def wheel(repository, target):
    built = build_wheel(repository, target)
    run(UV, "pip", "install", "--python", sys.executable, "--no-deps", "--target", target, built)
    return {"PYTHONPATH": str(target)}


def pip_from_git(repository, target):
    pip = [ROOT / "build/uv/bin/pip", "--python", sys.executable, "install", "--no-deps", "--no-build-isolation"]
    run(*pip, "--target", target, f"git+file://{repository}")
    return {"PYTHONPATH": str(target)}


def galaxy_from_tarball(repository, target):
    run("ansible-galaxy", "collection", "install", "-p", target, build_tarball(repository, target), cwd=target)
    return {"ANSIBLE_COLLECTIONS_PATH": str(target)}


def galaxy_from_git(repository, target):
    run("ansible-galaxy", "collection", "install", "-p", target, f"git+file://{repository}", cwd=target)
    return {"ANSIBLE_COLLECTIONS_PATH": str(target)}
