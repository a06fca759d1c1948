"""Root reads what units have written, and a stored file is always whole."""

import os

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._system.files import read_json, write_whole


def test_a_link_that_a_unit_has_left_is_not_followed(tmp_path):
    (secret := tmp_path / "secret.json").write_text('{"key": "k"}')
    (link := tmp_path / "start.json").symlink_to(secret)
    assert (read_json(secret), read_json(link)) == ({"key": "k"}, {})


def test_a_write_that_fails_leaves_the_old_text(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    write_whole(path := tmp_path / "state.json", "old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_whole(path, "new")
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
