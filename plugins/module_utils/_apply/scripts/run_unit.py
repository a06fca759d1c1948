"""`run_unit.py FILE` runs that oneshot unit. Its output comes through the journal, as SELinux allows no file."""

from __future__ import annotations

import subprocess
import sys
import time
from pathlib import Path

from ..._contract.paths import HOMES


def main(file: Path) -> int:
    unit, began = Path("/run/systemd/system", file.name), time.time()
    # systemd reads a new unit without a reload, which could cut containers off their cards.
    unit.write_text(file.read_text(encoding="utf-8"), encoding="utf-8")
    try:
        return subprocess.call(["systemctl", "start", "--quiet", unit.name])
    finally:
        unit.unlink()
        subprocess.call(["journalctl", "--sync"])
        subprocess.call(
            ["journalctl", "--quiet", "--output=cat", f"--since=@{began:.6f}", f"_SYSTEMD_UNIT={unit.name}"]
        )
        # Neither that unit nor this job may write to the folder of the homes.
        subprocess.call(["systemd-run", "--quiet", "--wait", "--collect", "rm", "-rf", f"{HOMES}/{unit.stem}"])


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
