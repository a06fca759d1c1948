"""`python3 -m simulation.install LAB`, as root on a test host: gives it that lab's cards, engines and models."""

from __future__ import annotations

import shutil
import subprocess
import sys
from pathlib import Path

from . import hardware, kernel, models

HERE = Path(__file__).resolve().parent
# As the real one does, it makes nodes on demand: a host boots without them.
MODPROBE = """#!/bin/sh
node() { [ -e "$1" ] || mknod -m 666 "$1" c "$2" "$3"; }
case "$*" in
  "-u -c 0") test ! -e /etc/simulated-gpus/no-uvm && node /dev/nvidia-uvm 511 0 && node /dev/nvidia-uvm-tools 511 1 ;;
  "-c 255") node /dev/nvidiactl 195 255 ;;
  *) node "/dev/nvidia$2" 195 "$2" ;;
esac
"""
FABRIC_MANAGER = """[Service]
ExecStartPre=test ! -e /etc/simulated-gpus/no-fabric
ExecStart=sleep infinity
[Install]
WantedBy=multi-user.target
"""
ENGINE = f"""#!/usr/bin/python3 -B
import sys
sys.path.insert(0, "{HERE.parent}")
from simulation.engine import main
main()
"""


def program(path: str, text: str) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    Path(path).chmod(0o755)


def main(lab: str) -> None:
    folder = Path("/etc/simulated-gpus")
    folder.mkdir()
    (folder / "holds").symlink_to("/dev/simulated-gpus")  # where a sandboxed unit can write
    Path("/etc/tmpfiles.d/simulated-gpus.conf").write_text("d /dev/simulated-gpus 1777\n")
    subprocess.run(["systemd-tmpfiles", "--create", "simulated-gpus.conf"], check=True)
    for library in ("libnvidia-ml.so.1", "libcuda.so.1"):
        shutil.copy(HERE.parent / library, "/usr/lib/x86_64-linux-gnu")
    subprocess.run(["ldconfig"], check=True)
    kernel.set_up(lab, hardware.R535 if lab == "offline" else hardware.R580)
    if lab == "offline":
        Path("/etc/systemd/system/nvidia-fabricmanager.service").write_text(FABRIC_MANAGER)
        subprocess.run(["systemctl", "enable", "--now", "--quiet", "nvidia-fabricmanager"], check=True)
    program("/usr/bin/nvidia-modprobe", MODPROBE)
    program("/opt/stand-in/engine", ENGINE)
    models.write_all(Path("/srv/models"))


if __name__ == "__main__":
    main(sys.argv[1])
