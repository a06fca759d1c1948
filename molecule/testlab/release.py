"""`python -m testlab.release INVENTORY` sets hosts up with the first release, which it takes from git's history."""

import shutil
import subprocess
import sys
from pathlib import Path

from . import hosts, runs

FIRST_RELEASE = "eda666f"


def checkout(commit: str) -> Path:
    folder = hosts.ROOT / "build/releases" / commit
    archive = subprocess.run(["git", "-C", hosts.ROOT, "archive", commit], capture_output=True)
    if archive.returncode:
        sys.exit(f"This clone lacks the release {commit}. Run `git fetch --unshallow`.")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


if __name__ == "__main__":
    run = runs.run(Path(sys.argv[1]), tree=checkout(FIRST_RELEASE))
    sys.exit(run.output if run.status else 0)
