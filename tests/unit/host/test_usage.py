"""The sums of the gateway's records."""

import time

from ansible_collections.gpulab.llm.plugins.module_utils._contract.usage import Usage, prune, summed

NOON = 1798804800  # 2027-01-01


def line(user="a", status=200, prompt=10, completion=5, moment=NOON, model="m"):
    return f"{moment}.000\t0.1\t{user}\t{model}\t{status}\t{prompt}\t{completion}\n"


def figures(usage, by="user", since=0):
    return {row.pop(by): list(row.values()) for row in summed(usage.rows(since), [by])}


def test_errors_and_what_was_not_counted_are_told_apart(tmp_path):
    lines = [line(), line(status=429, prompt="", completion=""), line(completion=""), line("b", 499, "", "")]
    (tmp_path / "2027-01-01.tsv").write_text("".join(lines))
    assert figures(Usage(tmp_path)) == {"a": [3, 1, 20, 5, 1], "b": [1, 0, 0, 0, 1]}


def test_a_line_that_a_full_disk_has_cut_is_passed_over_and_a_growing_file_is_read_on(tmp_path):
    path, usage = tmp_path / "2027-01-01.tsv", Usage(tmp_path)
    path.write_text(line()[:22] + line() + line(model='it\\"s \u00e9') + line()[:-2], encoding="utf-8")
    assert figures(usage, "model") == {'it"s \u00e9': [1, 0, 10, 5, 0]}
    with path.open("a") as file:
        file.write("5\n")
    assert figures(usage) == {"a": [2, 0, 20, 10, 0]}


def test_since_cuts_within_a_day(tmp_path):
    for day, moments in {"2026-12-31": [-86400], "2027-01-01": [-60, 60], "2027-01-02": [86400]}.items():
        (tmp_path / f"{day}.tsv").write_text("".join(line(moment=NOON + offset) for offset in moments))
    assert figures(Usage(tmp_path), "day", NOON) == {day: [1, 0, 10, 5, 0] for day in ("2027-01-01", "2027-01-02")}


def test_pruning_takes_only_records_that_are_wholly_too_old(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOON)
    kept = ["2020-01-01.tsv.gz", "2026-12-02.tsv", "2027-01-01.tsv", "2027-01-02.tsv", "notes.tsv"]
    for name in ["2020-01-01.tsv", "2026-12-01.tsv", *kept]:
        (tmp_path / name).write_text(line())
    prune(30, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == kept
