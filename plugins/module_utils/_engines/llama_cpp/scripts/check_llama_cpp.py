"""`check_llama_cpp.py FOLDER TOOLCHAIN [CAPABILITY...]` proves that a build is whole, and has code for these cards."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from ...cuda_code import STUB_DRIVER, lacking, listing


def main(folder: Path, toolchain: Path, capabilities: list[str]) -> None:
    server = folder / "bin/llama-server"
    binaries = [server, *sorted(path for path in folder.glob("bin/*.so*") if not path.is_symlink())]
    with tempfile.TemporaryDirectory() as stubs:
        Path(stubs, "libcuda.so.1").symlink_to(toolchain / STUB_DRIVER)
        environment = {**os.environ, "LD_LIBRARY_PATH": stubs}
        for binary in binaries:
            report = subprocess.run(["ldd", "-r", str(binary)], env=environment, capture_output=True, text=True)
            if fault := re.search(r"undefined symbol: \S+|\S+ (=> )?not found", report.stdout + report.stderr):
                sys.exit(f"error: {binary.name} is not whole: {fault[0]}")
        if capabilities and (missing := lacking(listing(toolchain, binaries), capabilities)):
            sys.exit(f"error: the build holds no code for compute capability {', '.join(missing)}")
        subprocess.run([str(server), "--version"], env=environment, check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
