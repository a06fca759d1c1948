"""`gpulab borrow` and `gpulab give-back`."""

from __future__ import annotations

import argparse
import os
import pwd
import re
import shutil
import signal
import sys
from functools import lru_cache
from typing import Any, Iterator, Sequence

from .._contract.durations import seconds_in
from .._contract.events import moment_text
from .._contract.loans import Terms, read_loans, user_name
from .._contract.paths import DRIVER_FOLDER
from .._contract.survey import CardFacts, LendingFacts
from .._gpu import facts, nvml
from .._lending import command, ledger
from .._lending.candidates import candidates, strangers_memory
from .._lending.choice import choose
from .._lending.ledger import LoanRefused, Taken
from .._lending.waiting import until_free
from .._status.snapshot import Snapshot
from .._survey import loans
from .._system.escaping import printable
from .tables import loan_text


def add_options(borrow: argparse.ArgumentParser, give_back: argparse.ArgumentParser) -> None:
    which = borrow.add_mutually_exclusive_group()
    which.add_argument("--count", type=_count, metavar="N", help="so many cards, those that disturb least (default 1)")
    for parser in (which, give_back):
        parser.add_argument("--gpus", type=_words, metavar="1,2", help="these cards, by index or UUID")
    borrow.add_argument("--for", type=_span, dest="seconds", metavar="TIME", help="as in 3d, in place of a command")
    borrow.add_argument("--user", type=_uid, metavar="NAME", help="for root, who gets a loan with a time")
    borrow.add_argument("argv", nargs=argparse.REMAINDER, metavar="-- COMMAND")


def _count(typed: str) -> int:
    if not (typed.isdecimal() and int(typed)):
        raise argparse.ArgumentTypeError("give a number from 1 on")
    return int(typed)


def _words(typed: str) -> list[str]:
    if not (words := re.findall(r"[\w-]+", typed)):
        raise argparse.ArgumentTypeError("name cards, as in 1,2")
    return words


def _span(typed: str) -> int:
    if not (seconds := seconds_in(typed)):
        raise argparse.ArgumentTypeError("give a time with its unit, as in 90m, 12h or 3d")
    return seconds


def _uid(typed: str) -> int:
    try:
        return int(typed) if typed.isdecimal() else pwd.getpwnam(typed).pw_uid
    except KeyError:
        raise argparse.ArgumentTypeError(f"there is no account {typed}") from None


@lru_cache(maxsize=None)
def _say(line: str) -> None:
    """Each line once, and apart from what a script reads."""
    print(printable(f"gpulab: {line}"), file=sys.stderr, flush=True)


def lend(options: argparse.Namespace, parser: argparse.ArgumentParser) -> int:
    try:
        return _borrow(options, parser) if options.command == "borrow" else _give_back(options)
    except LoanRefused as refusal:
        _say(str(refusal))
    except OSError as error:
        _say(f"Cannot keep the record of the loan: {error.strerror}.")
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 1


def _borrow(options: argparse.Namespace, parser: argparse.ArgumentParser) -> int:
    argv = options.argv[1:] if options.argv[:1] == ["--"] else options.argv
    if bool(argv) == bool(options.seconds):
        parser.error("borrow takes either a time, as in `--for 3d`, or a command after `--`")
    if options.user is not None and (argv or os.geteuid()):
        parser.error("--user is for root, together with --for")
    terms, bindings = ledger.terms_for_caller(), nvml.load_bindings()
    if argv and not shutil.which(argv[0]):
        _say(f"There is no command {argv[0]}, so nothing is borrowed.")
        return 127
    if (options.seconds or 0) > terms.longest:
        raise LoanRefused(f"A loan here lasts at most {terms.longest / 3600:g} hours.")
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:  # but not under nohup
            signal.signal(number, signal.default_int_handler)
    taken = _take_and_wait(options, terms, bindings)
    if argv:
        variables = {"CUDA_VISIBLE_DEVICES": ",".join(taken.cards)}
        return command.run(argv, variables, taken.descriptors, lambda: ledger.clear(taken.files))
    print(f"export CUDA_VISIBLE_DEVICES={','.join(taken.cards)}")
    return 0


def _take_and_wait(options: argparse.Namespace, terms: Terms, bindings: Any) -> Taken:
    uid, snapshot = os.geteuid() if options.user is None else options.user, Snapshot(bindings)
    if snapshot.gpu["driver"]["state"] != "ok" or os.path.exists(DRIVER_FOLDER):
        raise LoanRefused("The driver does not answer, or is being changed. Run `gpulab doctor`.")
    strangers = {card["uuid"]: strangers_memory(card) / 2**30 for card in snapshot.gpu["cards"]}  # while the models run
    with ledger.among_borrowers(_say):
        uuids = _cards_for(options, terms, snapshot, loans.describe(bindings), user_name(uid))
        taken = ledger.take(uuids, uid, options.seconds, terms.longest)
    try:
        until_free(uuids, snapshot, bindings, _say)
        if not ledger.is_held(taken):
            raise LoanRefused("The loan has ended before the cards were free. Borrow them again, for longer.")
    except BaseException:
        ledger.clear(taken.files)
        raise
    ledger.clear(taken.replaced)
    cards = [card for card in snapshot.gpu["cards"] if card["uuid"] in uuids]
    _say(f"You have {_named(cards)} until {moment_text(taken.until) if taken.until else 'the command ends'}.")
    for card in cards:
        if (held := strangers[card["uuid"]]) >= 0.1:
            _say(f"Processes that are no model's hold {held:.1f} GiB of card {card['index']}.")
    return taken


def _cards_for(
    options: argparse.Namespace, terms: Terms, snapshot: Snapshot, lending: LendingFacts, user: str
) -> list[str]:
    """By name, a card may be the caller's already. By count, it must be a further one."""
    cards, owner = snapshot.gpu["cards"], user if options.gpus else None
    wanted = _matching(options.gpus, cards) if options.gpus else [card for card in cards if card["uuid"] in terms.cards]
    reasons = {card["uuid"]: next(_obstacles(card, terms, lending, owner), None) for card in wanted}
    free = [card["uuid"] or "" for card in wanted if not reasons[card["uuid"]]]
    if len(free) < (count := len(wanted) if options.gpus else options.count or 1):
        why = "".join(f" Card {card['index']} {reasons[card['uuid']]}." for card in wanted if reasons[card["uuid"]])
        raise LoanRefused(f"You have asked for {count}, and {len(free)} can be lent now.{why}")
    return free if options.gpus else choose(count, list(candidates(snapshot, free)))


def _obstacles(card: CardFacts, terms: Terms, lending: LendingFacts, owner: str | None) -> Iterator[str]:
    uuid = card["uuid"] or ""
    if uuid not in terms.cards:
        yield "is not for lending"
    if card["state"] != "ok":
        yield "is lost, or in MIG mode"
    if (loan := lending["loans"].get(uuid)) and loan["user"] != owner:
        yield f"is lent to {loan_text(loan)}"
    if others := [name for name in lending["in_use"].get(uuid, ()) if name != owner]:
        yield f"runs a job of {others[0]}"


def _matching(words: Sequence[str], cards: Sequence[CardFacts]) -> list[CardFacts]:
    known = {str(name).lower(): card for card in cards for name in (card["index"], card["uuid"]) if name is not None}
    if unknown := [word for word in words if word.lower() not in known]:
        raise LoanRefused(f"There is no card {unknown[0]}. `gpulab status` lists them.")
    return list({known[word.lower()]["uuid"]: known[word.lower()] for word in words}.values())


def _named(cards: Sequence[CardFacts]) -> str:
    return f"card{'s' if cards[1:] else ''} {', '.join(str(card['index']) for card in cards)}"


def _give_back(options: argparse.Namespace) -> int:
    bindings, uid = nvml.load_bindings(), os.geteuid()
    cards = facts.gather(bindings)["cards"]
    found = read_loans([card["uuid"] or "" for card in _matching(options.gpus, cards)] if options.gpus else None)
    own = [loan for loan in found if uid in (0, loan.owner)]
    if options.gpus and (others := [loan for loan in found if loan.is_active and loan not in own]):
        raise LoanRefused(f"That loan is {others[0].user}'s. Only whoever made it, or root, can end it.")
    in_use = {loan.card for loan in ledger.give_back(own, bindings)}
    if given := [card for card in cards if card["uuid"] in {loan.card for loan in own if loan.is_active}]:
        _say(f"You have given back {_named(given)}.")
    elif not in_use:
        _say("There is no such loan.")
    if busy := [card for card in cards if card["uuid"] in in_use]:
        _say(f"A job still runs on {_named(busy)}. The models come back once it has ended.")
    return 0
