"""No other account can hold a lock of ours, and a wait names the holder. The other account is real."""

import contextlib
import fcntl
import os
import pwd
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._contract import locks
from ansible_collections.gpulab.llm.plugins.module_utils._launcher import cards
from ansible_collections.gpulab.llm.plugins.module_utils._launcher.locks import OwnFile, is_locked
from ansible_collections.gpulab.llm.plugins.plugin_utils._bundle.locking import our_turn
from planning import ROOT

SUDO = ["sudo", "-n"] if os.geteuid() else []
STRANGER = 54321  # no account has it


@pytest.fixture
def folder():
    """One that everyone can enter, and a umask that hides nothing."""
    umask = os.umask(0)
    with tempfile.TemporaryDirectory(dir="/tmp") as made:
        os.chmod(made, 0o755)
        yield Path(made)
    os.umask(umask)


def as_account(uid, gid):
    return [*SUDO, "setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups"]


def can_open(path, uid=STRANGER, gid=STRANGER):
    tries = 'true <"$0" || true >>"$0"'
    return subprocess.run([*as_account(uid, gid), "sh", "-c", tries, path], capture_output=True).returncode == 0


@contextlib.contextmanager
def held_by_a_stranger(path, gid=STRANGER):
    argv = [*as_account(STRANGER, gid), "flock", "-n", path, "sh", "-c", "echo held; cat"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stranger:
        assert stranger.stdout.readline() == b"held\n"
        yield


def never(holder):
    raise AssertionError(holder)


def test_a_lock_on_the_host_is_for_its_owner_alone_and_leaves_nothing(folder, monkeypatch):
    monkeypatch.setattr(locks, "HOST_LOCKS", str(folder))
    with held_by_a_stranger(folder), locks.host_lock("gateway"):
        assert [can_open(path) for path in folder.iterdir()] == [False]
    assert not list(folder.iterdir())


def test_a_module_that_cannot_have_its_lock_names_the_holder(folder, monkeypatch):
    monkeypatch.setattr(locks, "HOST_LOCKS", str(folder))
    named = f"this host's driver: .*gpulab-driver.lock is held by process {os.getpid()} "
    with locks.host_lock("driver"), pytest.raises(locks.Locked, match=named), locks.host_lock("driver", seconds=0):
        pass


def test_a_cache_is_not_blocked_through_its_folder_or_the_lock_of_an_earlier_release(folder):
    (folder / ".lock").touch(0o644)
    with held_by_a_stranger(folder), held_by_a_stranger(folder / ".lock"), our_turn(folder, "a build", never):
        assert [can_open(path) for path in folder.iterdir() if path.name != ".lock"] == [False]


@pytest.mark.parametrize(("mode", "shared"), [(0o775, True), (0o755, False)])
def test_a_group_shares_a_lock_only_if_it_shares_the_folder(folder, mode, shared):
    folder.chmod(mode)
    with our_turn(folder, "a build", never):
        (lock,) = folder.iterdir()
        assert can_open(lock, gid=folder.stat().st_gid) == shared and not can_open(lock)


def test_a_folder_in_which_anyone_may_make_a_file_holds_no_lock(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    folder.chmod(0o1777)
    (folder / ".gpulab.lock").touch(0o666)
    with held_by_a_stranger(folder / ".gpulab.lock"), our_turn(folder, "a build", never):
        with pytest.raises(AssertionError, match="Waiting for a build"), our_turn(folder, "a build", never):
            pass
        assert (tmp_path / "gpulab/locks").stat().st_mode & 0o077 == 0


def test_a_wait_on_the_controller_says_what_it_is_for(folder):
    said, waits = [], threading.Event()

    def second():
        with our_turn(folder, "a build", lambda line: (said.append(line), waits.set())):
            pass

    with ThreadPoolExecutor(1) as pool, our_turn(folder, "a build", never):
        pool.submit(second)
        assert waits.wait(30)
        assert said[0].startswith("Waiting for a build: ") and f"process {os.getpid()} " in said[0]


def test_only_one_holds_a_lock_though_each_deletes_it(folder):
    inside, seen = [], set()

    def work(_):
        for _ in range(100):
            with locks.holding(folder / "lock", lambda _: None):
                inside.append(None)
                time.sleep(0.0001)
                seen.add(len(inside))
                inside.pop()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert seen == {1}


def test_a_lock_that_a_killed_run_left_is_free_and_a_link_is_not_followed(folder):
    (folder / "left").write_text("process 1")
    (folder / "link").symlink_to(folder / "left")
    with pytest.raises(OSError, match="symbolic links"), locks.holding(folder / "link", never):
        pass
    with locks.holding(folder / "left", never):
        assert is_locked(folder / "left")


def test_a_launchers_locks_do_not_depend_on_its_umask(folder):
    OwnFile(folder / "turn")
    assert not can_open(folder / "turn")


def test_a_launcher_replaces_its_lock_if_others_could_open_it(folder):
    (folder / "leave").touch(0o644)
    with held_by_a_stranger(folder / "leave"):
        OwnFile(folder / "leave")
        assert not is_locked(folder / "leave", by_a_neighbour=True)


def make_card_locks(folder, user):
    code = f"""
import sys
sys.path.insert(0, {str(ROOT / "collections")!r})
from ansible_collections.gpulab.llm.plugins.module_utils._launcher import devices
devices.CARD_LOCKS = devices.UNITS = {str(folder)!r}
devices._make_locks(["GPU-a"], {user.pw_name!r})
"""
    subprocess.run([*SUDO, sys.executable, "-B", "-c", code], check=True)


def released_card_lock(folder, user):
    argv = [*SUDO, "install", "-m", "640", "-g", str(user.pw_gid), "/dev/null", folder / "GPU-a"]
    subprocess.run(argv, check=True)
    return folder / "GPU-a"


def test_a_cards_lock_is_not_open_to_the_group_of_the_models_account(folder):
    user = pwd.getpwnam("nobody")  # its group has another name, as `users` would
    lock = released_card_lock(folder, user)
    with held_by_a_stranger(lock, user.pw_gid):
        make_card_locks(folder, user)
        assert not can_open(lock, gid=user.pw_gid)
        assert subprocess.run([*as_account(user.pw_uid, user.pw_gid), "flock", "-n", lock, "true"]).returncode == 0


def test_a_cards_lock_that_only_our_launchers_could_hold_stays_the_same_file(folder):
    user = pwd.getpwnam("daemon")
    lock = released_card_lock(folder, user)
    subprocess.run([*SUDO, "ln", lock, folder / "held"], check=True)
    for _ in range(2):
        make_card_locks(folder, user)
        assert lock.samefile(folder / "held") and can_open(lock, user.pw_uid, user.pw_gid) and not can_open(lock)


def test_a_launcher_says_that_it_waits_for_a_card_and_notices_a_new_lock(folder, monkeypatch, capsys):
    monkeypatch.setattr(cards, "CARD_LOCKS", str(folder))
    lock, replaced = folder / "GPU-a", []

    def replace():
        assert not replaced
        lock.unlink()
        replaced.append(lock.touch())

    with lock.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        with cards.to_ourselves(["GPU-a"], replace):
            assert is_locked(lock) and "Waiting for another model" in capsys.readouterr().out
