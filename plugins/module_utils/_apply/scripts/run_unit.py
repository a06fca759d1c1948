"""`run_unit.py FILE` runs that oneshot unit to its end. Its output goes where this program's own does, to a file."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from ..._contract.paths import HOMES


def main(file: Path) -> int:
    unit, log = Path("/run/systemd/system", file.name), os.readlink("/proc/self/fd/1")
    # systemd reads a new unit without a reload, which could cut containers off their cards.
    unit.write_text(f"{file.read_text(encoding='utf-8')}StandardOutput=append:{log}\n", encoding="utf-8")
    try:
        return subprocess.call(["systemctl", "start", "--quiet", unit.name])
    finally:
        unit.unlink()
        # Neither that unit nor this job may write to the folder of the homes.
        subprocess.call(["systemd-run", "--quiet", "--wait", "--collect", "rm", "-rf", f"{HOMES}/{unit.stem}"])


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
