"""The files of loans, and the choice of cards."""

import fcntl
import json
import os
import time

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._contract import loans
from ansible_collections.gpulab.llm.plugins.module_utils._lending.choice import Harm, Lendable, Tenant, choose
from ansible_collections.gpulab.llm.plugins.module_utils._survey.loans import Occupant, is_in_use


@pytest.fixture
def folder(fake_host):
    (made := fake_host.path("/var/lib/gpulab/loans")).mkdir(parents=True)
    loans.write_terms(loans.Terms(["GPU-a"], [], {}, 3600))
    return made


def active():
    return [loan.card for loan in loans.read_loans() if loan.is_active]


def test_a_commands_loan_ends_with_its_lock_whatever_a_reader_holds(folder):
    path, descriptor = loans.write_loan("GPU-a", os.getuid(), time.time(), None)
    with path.open() as reader:
        assert active() == ["GPU-a"]
        os.close(descriptor)
        fcntl.flock(reader, fcntl.LOCK_EX)
        fcntl.lockf(reader, fcntl.LOCK_SH)
        assert active() == []


def test_a_file_that_is_written_by_hand_gets_no_more_than_the_terms_give(folder):
    for card in ("GPU-a", "GPU-b"):
        (folder / f"{card}.1").write_text(json.dumps({"since": 10**400, "until": 10**400}))
    (loan,) = loans.read_loans()
    assert loan.card == "GPU-a" and loan.until <= time.time() + 3601


def test_nor_does_one_that_its_owner_rewrites(folder):
    loans.write_terms(loans.Terms(["GPU-a"], [], {}, 1))
    path, descriptor = loans.write_loan("GPU-a", os.getuid(), time.time(), time.time() + 1)
    os.close(descriptor)
    time.sleep(1.1)
    path.write_text(json.dumps({"since": int(time.time()) + 9, "until": int(time.time()) + 9}))
    assert active() == []
    (first,) = loans.read_loans()
    time.sleep(0.05)
    path.chmod(0o444)
    assert loans.read_loans()[0].ended_at == first.ended_at


def test_whatever_else_lies_there_is_no_loan_and_holds_nothing_up(folder, tmp_path):
    (tmp_path / "real").write_text(json.dumps({"since": int(time.time()), "until": int(time.time()) + 60}))
    (folder / "GPU-a.link").symlink_to(tmp_path / "real")
    (folder / "GPU-a.folder").mkdir()
    os.mkfifo(folder / "GPU-a.pipe")
    for number, text in enumerate(
        ["", "[" * 5000, '{"since": NaN, "until": 1}', "\ud800".encode("utf-16", "surrogatepass").hex()]
    ):
        (folder / f"GPU-a.{number}").write_text(text)
    opened = os.listdir("/proc/self/fd")
    assert loans.read_loans() == [] and os.listdir("/proc/self/fd") == opened


def test_ending_a_loan_changes_no_file_that_is_linked_there(folder, tmp_path, monkeypatch):
    (own := tmp_path / "secret").touch(0o600)
    os.link(own, folder / "GPU-a.1")
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    loans.end_loan(folder / "GPU-a.1")
    assert own.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("uid", "began", "is_part"), [(7, 990, True), (None, 0, True), (8, 990, False), (7, 5000, False)]
)
def test_which_process_makes_a_loan_overdue(uid, began, is_part):
    loan = loans.Loan(None, "GPU-a", 7, 0, 1000, False, 7, 0, 1000)
    assert is_in_use(loan, {"GPU-a": [Occupant(1, uid, True, began)]}) == is_part


@pytest.mark.parametrize(("began", "is_part"), [(990, True), (400, False), (5000, False)])
def test_a_container_that_began_during_a_loan_is_the_borrowers(began, is_part):
    loan = loans.Loan(None, "GPU-a", 7, 500, 1000, False, 7, 0, 1000)
    assert is_in_use(loan, {"GPU-a": [Occupant(1, 0, False, began, in_container=True)]}) == is_part


def cards(*harms, pairs=()):
    linked = {str(one): frozenset(str(other) for other in pair if other != one) for pair in pairs for one in pair}
    tenants = (frozenset([Tenant(str(n), harm)] if harm is not None else []) for n, harm in enumerate(harms))
    return [Lendable(str(n), "A100", here, linked.get(str(n), frozenset())) for n, here in enumerate(tenants)]


def test_cards_go_in_the_order_of_what_they_disturb():
    host = cards(Harm.BUSY, Harm.BUSY_WITH_REPLICA, Harm.IDLE, Harm.IDLE_WITH_REPLICA, Harm.ASLEEP, None)
    assert ["".join(choose(count, host)) for count in range(1, 7)] == ["5", "45", "345", "2345", "12345", "012345"]


@pytest.mark.parametrize(
    ("harms", "count", "chosen"),
    [((Harm.ASLEEP, None, None, None), 2, "23"), ((Harm.IDLE, None, None, Harm.ASLEEP), 2, "23"),
     ((Harm.BUSY, None, None, Harm.BUSY), 2, "12"), ((None,) * 5, 1, "4")],
)  # fmt: skip
def test_linked_cards_stay_together(harms, count, chosen):
    assert "".join(choose(count, cards(*harms, pairs=[(0, 1), (2, 3)]))) == chosen


def test_one_model_on_two_cards_is_disturbed_before_two_models():
    host = cards(Harm.IDLE, Harm.IDLE, Harm.IDLE)
    host[2] = host[2]._replace(tenants=host[1].tenants)
    assert choose(2, host) == ["1", "2"]
