"""`build_llama_cpp.py TREE BUILD OPTION...` fills BUILD/bin. An archive that is already built is taken as it is."""

from __future__ import annotations

import shutil
import subprocess
import sys
from pathlib import Path


def main(tree: Path, build: Path, options: list[str]) -> int:
    if (tree / "CMakeLists.txt").exists():
        # Forks of an older llama.cpp have the server among the examples, and leave libraries where they are made.
        options = [f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={build}/bin", *options]
        options += ["-DLLAMA_BUILD_EXAMPLES=ON"] if (tree / "examples/server/CMakeLists.txt").exists() else []
        configured = subprocess.call(["cmake", "-S", tree, "-B", build, "-G", "Ninja", *options])
        return configured or subprocess.call(["cmake", "--build", build, "--target", "llama-server"])
    server = next(tree.rglob("llama-server"), None)
    if server is None:
        sys.exit("error: the source holds neither CMakeLists.txt nor llama-server. Correct `source` of its variant.")
    shutil.rmtree(build, ignore_errors=True)
    shutil.copytree(server.parent, build / "bin", symlinks=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
