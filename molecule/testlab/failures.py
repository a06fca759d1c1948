"""A pytest plugin that notes each failure in build/failures.txt, for the end of a run of many suites."""

from .hosts import ROOT


def pytest_runtest_logreport(report) -> None:
    if report.failed:
        errors = [line for line in report.longreprtext.splitlines() if line.startswith((">", "E "))]
        place = report.longreprtext.rpartition("\n")[2]
        with open(ROOT / "build/failures.txt", "a") as file:
            print(f"FAILED {report.nodeid}", *(line[:200] for line in [*errors[:3], place]), sep="\n", file=file)
