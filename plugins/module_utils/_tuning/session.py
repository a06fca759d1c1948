"""Runs the trials that a run asks for, until that run ends, falls silent or is out of time."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import signal
import socket
import sys
import time
import traceback

from .._contract.events import PREFIX, lent_text
from .._contract.tuning import (
    TUNED,
    UNFOLLOWED_SECONDS,
    Measured,
    Progress,
    TrialSpec,
    TuningRequest,
    progress_file,
    read_progress,
    read_request,
    request_file,
    unmeasured,
)
from .._launcher.lending import Lent, check_loans, nudge_the_agent
from .._launcher.on_demand import SOCKET
from .._launcher.proxy import turn_away
from .._launcher.replies import error_reply
from .._launcher.status import report
from .._system.files import write_whole
from .._system.systemd import notify
from .trial import run_trial

_LOOK_SECONDS, _SECONDS_TO_END = 0.05, 25


class _Over(BaseException):
    pass


def tune(options: argparse.Namespace, name: str) -> None:
    """Returns if the model is to start now. A tuning is taken up only once, so whatever ends the unit ends it too."""
    request = read_request(name)
    if not request or read_progress(name, request["id"]):
        return
    session = _Session(options, name, request)
    session.run()
    if session.is_stopped or options.nginx:
        sys.exit(0)


def _leave(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise _Over


class _Session:
    def __init__(self, options: argparse.Namespace, name: str, request: TuningRequest) -> None:
        self._options, self._name, self._request = options, name, request
        self._progress: Progress = {"id": request["id"], "number": 0, "doing": "", "result": None, "ended": None}
        self._listener = socket.socket(fileno=os.dup(SOCKET)) if options.nginx else None
        self.is_stopped = False

    def run(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "is_stopped", True))
        # To the gateway, the alerts and other runs, it is away as for a loan.
        report(f"{lent_text(self._request['until'])} {TUNED}")
        notify("READY", 1)
        nudge_the_agent()
        try:
            self._note()
            while True:
                self._pause()
                if (trial := self._request["trial"]) and trial["number"] > self._progress["number"]:
                    self._progress.update({"number": trial["number"], "result": None, "doing": "loading"})
                    self._note()
                    self._progress["result"] = self._in_a_child(trial)
                    self._note()
        except (_Over, OSError) as cause:
            self._progress["ended"] = str(cause)
            with contextlib.suppress(OSError):
                self._note()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        report("The tuning is over")
        nudge_the_agent()

    def _note(self) -> None:
        write_whole(progress_file(self._name), json.dumps(self._progress))

    def _pause(self) -> None:
        if self._listener:
            message = f"{self._options.model} is away. {lent_text(self._request['until'])} {TUNED}"
            turn_away(self._listener, error_reply(503, "model_lent", message, 60), _LOOK_SECONDS)
        else:
            time.sleep(_LOOK_SECONDS)
        request = read_request(self._name)
        if self.is_stopped:
            raise _Over("its unit has been restarted or stopped")
        if not request or request["id"] != self._request["id"]:
            raise _Over("its run has ended")
        if time.time() > request["until"]:
            raise _Over("the time is over")
        if time.time() - request_file(self._name).stat().st_mtime > UNFOLLOWED_SECONDS:
            raise _Over("the connection was lost for too long")
        try:
            check_loans(self._options.cards)
        except Lent:
            raise _Over("someone has borrowed its card") from None
        self._request = request

    def _in_a_child(self, trial: TrialSpec) -> Measured:
        """Which takes its locks and its environment along when it ends, and can be ended whatever it waits for."""
        print(f"{PREFIX}Trial {trial['number']}", flush=True)
        deadline = time.monotonic() + trial["seconds"]
        if (child := os.fork()) == 0:
            self._be_the_child(trial)
        try:
            while not (ended := os.waitpid(child, os.WNOHANG))[0]:
                if time.monotonic() > deadline:
                    break
                self._pause()
        except BaseException:
            _end(child)
            raise
        if not ended[0]:
            _end(child)
            return unmeasured("It did not end in its time.")
        if ended[1]:  # its engine may live on, which only a new start of the unit mends
            sys.exit(1)
        progress = read_progress(self._name, self._request["id"])
        return (progress and progress["result"]) or unmeasured("It gave no result.")

    def _be_the_child(self, trial: TrialSpec) -> None:
        def tell(doing: str) -> None:
            self._progress["doing"] = doing
            self._note()

        try:
            signal.signal(signal.SIGTERM, _leave)
            os.environ.pop("NOTIFY_SOCKET", None)  # the status stays ours
            self._progress["result"] = run_trial(self._options, trial, tell)
            self._note()
        except _Over:
            pass
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)


def _end(child: int) -> None:
    os.kill(child, signal.SIGTERM)
    deadline = time.monotonic() + _SECONDS_TO_END
    while not os.waitpid(child, os.WNOHANG)[0]:
        if time.monotonic() > deadline:
            sys.exit(1)  # systemd ends all that is left, and starts the model
        time.sleep(_LOOK_SECONDS)
