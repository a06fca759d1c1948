"""`unzip_wheels.py FOLDER` installs our first tools into this Python, where there is no pip. Runs on Python 3.8."""

from __future__ import annotations

import sys
import sysconfig
import zipfile
from pathlib import Path


def main(folder: Path) -> None:
    packages = Path(sysconfig.get_path("platlib"))
    for wheel in folder.glob("*.whl"):
        with zipfile.ZipFile(wheel) as content:
            content.extractall(packages)
    for program in list(packages.glob("*.data/scripts/*")):
        program.rename(Path(sys.prefix, "bin", program.name)).chmod(0o755)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
