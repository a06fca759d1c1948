"""`compile.py GIB COMMAND...` runs a build with as many jobs as there is memory for, at GIB each."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path


def job_count(meminfo: str, cores: int, gib_each: float) -> int:
    available = re.search(r"^MemAvailable:\s+(\d+)", meminfo, re.MULTILINE)
    return max(min(cores, int(int(available[1]) / 2**20 / gib_each) if available else 1), 1)


if __name__ == "__main__":
    jobs = str(job_count(Path("/proc/meminfo").read_text(), len(os.sched_getaffinity(0)), float(sys.argv[1])))
    print(f"{jobs} at a time", flush=True)
    os.execvpe(sys.argv[2], sys.argv[2:], {**os.environ, "CMAKE_BUILD_PARALLEL_LEVEL": jobs, "MAX_JOBS": jobs})
