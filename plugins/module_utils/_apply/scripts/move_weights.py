"""`move_weights.py PARCELS FOLDER` puts a bundle's weights in their place. Runs on Python 3.8."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path


def main(uploads: Path, folder: Path) -> None:
    for commit in uploads.glob("weights/*/*"):
        for path in [path for path in commit.rglob("*") if path.is_file()]:
            target = folder / path.relative_to(commit)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(str(path), target)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
