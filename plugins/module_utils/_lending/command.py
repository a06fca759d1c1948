"""Runs a borrower's command as if the shell had started it, and holds the loan until its last child has ended.

A keeper stands between, which adopts those children. So the caller gets its shell back when the command ends.
"""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Callable, Mapping, NoReturn, Sequence

_PASSED_ON = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
_ADOPT_ORPHANS = 36  # PR_SET_CHILD_SUBREAPER


def run(argv: Sequence[str], variables: Mapping[str, str], locks: Sequence[int], at_the_end: Callable[[], None]) -> int:
    """`locks` are descriptors. The command has them too, in case the keeper is killed."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_ON)
    _adopt_orphans()
    reading, writing = os.pipe()
    witnessed = mmap.mmap(-1, signal.NSIG)  # by number, whether the keeper has just had that signal too
    if not (keeper := os.fork()):
        os.close(reading)
        _keep(argv, variables, locks, writing, at_the_end, witnessed)
    for descriptor in (writing, *locks):
        os.close(descriptor)
    with open(reading) as reports:
        if not (pid := int(reports.readline() or 0)):
            return 126
        threading.Thread(target=_pass_signals_on, args=[pid, witnessed], daemon=True).start()
        if not (status := reports.readline()):  # the keeper was killed, so the command is our child now
            os.waitpid(keeper, 0)
            status = str(os.waitpid(pid, 0)[1])
    return _exit_like(int(status))


def _adopt_orphans() -> None:
    ctypes.CDLL(None).prctl(_ADOPT_ORPHANS, 1, 0, 0, 0)


def _keep(
    argv: Sequence[str],
    variables: Mapping[str, str],
    locks: Sequence[int],
    report: int,
    at_the_end: Callable[[], None],
    witnessed: mmap.mmap,
) -> NoReturn:
    try:
        _adopt_orphans()
        command = _start(argv, variables, locks)
        threading.Thread(target=_witness, args=[witnessed], daemon=True).start()
        os.write(report, b"%d\n" % command.pid)
        # Or a pipeline would not see the end of the command's output.
        for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {report, *locks}:
            with contextlib.suppress(OSError):
                os.close(descriptor)
        while (ended := os.wait())[0] != command.pid:
            pass
        if is_over := not _has_children():
            at_the_end()
        with contextlib.suppress(OSError):  # the caller may be gone
            os.write(report, b"%d\n" % ended[1])
        if not is_over:
            with contextlib.suppress(ChildProcessError):
                while True:
                    os.wait()
            at_the_end()
    finally:
        os._exit(0)


def _start(argv: Sequence[str], variables: Mapping[str, str], locks: Sequence[int]) -> subprocess.Popen[bytes]:
    # Not os.environ, to which Python may have added a locale.
    pairs = filter(None, Path("/proc/self/environ").read_bytes().split(b"\0"))
    given = dict(os.fsdecode(pair).partition("=")[::2] for pair in pairs)
    for descriptor in locks:
        os.set_inheritable(descriptor, True)
    try:
        return subprocess.Popen(argv, env={**given, **variables}, close_fds=False, preexec_fn=_unblock)
    except OSError as error:
        print(f"gpulab: Cannot run {argv[0]}: {error.strerror}.", file=sys.stderr, flush=True)
        raise


def _unblock() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _PASSED_ON)


def _has_children() -> bool:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
        return True
    return False


def _witness(witnessed: mmap.mmap) -> None:
    while True:
        witnessed[signal.sigwait(_PASSED_ON)] = 1


def _pass_signals_on(pid: int, witnessed: mmap.mmap) -> None:
    """One that the keeper has had too went to the whole group, as from the terminal, and so the command has it."""
    while True:
        number = signal.sigwait(_PASSED_ON)
        time.sleep(0.2)
        if not witnessed[number]:
            with contextlib.suppress(OSError):
                os.kill(pid, number)
        witnessed[number] = 0


def _exit_like(status: int) -> int:
    if not os.WIFSIGNALED(status):
        return os.WEXITSTATUS(status)
    number = os.WTERMSIG(status)
    with contextlib.suppress(OSError):  # SIGKILL has no other action
        signal.signal(number, signal.SIG_DFL)
    _unblock()
    signal.raise_signal(number)
    return 128 + number
