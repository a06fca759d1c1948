"""Which files a model's account owns and can read."""

import os
import pwd

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._survey.access import Account, binds_for, obstacle
from ansible_collections.gpulab.llm.plugins.module_utils._system.ownership import hand_over

STRANGER = Account("gpulab", os.getuid() + 1, frozenset())


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model").mkdir(0o755)
    (tmp_path / "blob").touch(0o644)
    (tmp_path / "model/weights").symlink_to("../blob")
    assert tmp_path.is_relative_to("/tmp")  # which units cannot see, like a home
    return tmp_path / "model"


def test_a_job_takes_over_its_own_folder_and_follows_no_link(tmp_path):
    folder, theirs = tmp_path / "hub/org--x/1", tmp_path / "theirs"
    (folder / "sub").mkdir(parents=True)
    theirs.mkdir()
    (folder / "sub/link").symlink_to(theirs)
    (tmp_path / "hub/org--x/2").symlink_to(theirs)
    account = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    hand_over(folder, account.pw_name)
    with pytest.raises(OSError):
        hand_over(tmp_path / "hub/org--x/2", account.pw_name)
    assert {path.stat().st_uid for path in (folder, folder / "sub")} == {account.pw_uid}
    assert {path.stat().st_uid for path in (theirs, folder.parent, tmp_path / "hub")} == {os.geteuid()}


def test_links_that_leave_the_folder_are_bound_too(model):
    assert binds_for(model, ["weights"], whole_folder=True) == [str(model.parent / "blob"), str(model)]


@pytest.mark.parametrize(("closed", "mode"), [("../blob", 0o640), (".", 0o750)])
def test_what_the_account_cannot_read_is_named(model, closed, mode):
    assert obstacle(STRANGER, model, ["weights"], whole_folder=True) is None  # though the folders above are closed
    (model / closed).chmod(mode)
    assert f"cannot read {(model / closed).resolve()}" in obstacle(STRANGER, model, ["weights"], whole_folder=True)
    member = STRANGER._replace(groups=frozenset({model.stat().st_gid}))
    assert obstacle(member, model, ["weights"], whole_folder=True) is None
