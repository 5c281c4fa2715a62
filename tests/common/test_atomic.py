import os

import filelock
import pytest

from jaxst.common.atomic import is_partial, replacing
from tests.common.killing import kill_while_writing


def write(path):
    with replacing(path) as partial:
        partial.write_text("whole")


@pytest.mark.parametrize("kind", ["file", "folder"])
def test_the_next_write_deletes_what_a_killed_process_left(tmp_path, kind):
    kill_while_writing(tmp_path, kind)
    assert all(map(is_partial, os.listdir(tmp_path)))
    write(tmp_path / "a")
    assert os.listdir(tmp_path) == ["a"]


def test_a_write_in_progress_and_the_users_files_are_left_alone(tmp_path):
    theirs = ["notes.partial", ".jaxst-1.partial.bak"]
    for name in theirs:
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (0, 0))
    with replacing(tmp_path / "slow") as partial:
        partial.write_text("slow")
        os.utime(partial, (0, 0))
        write(tmp_path / "fast")
    assert {*os.listdir(tmp_path)} == {"slow", "fast", *theirs}


def test_another_hosts_file_is_deleted_only_after_a_day(tmp_path):
    (other := tmp_path / ".jaxst-0badf00d.partial").touch()
    write(tmp_path / "a")
    assert other.exists()
    os.utime(other, (0, 0))
    write(tmp_path / "a")
    assert os.listdir(tmp_path) == ["a"]


def test_a_file_system_without_locks_can_be_written(tmp_path, monkeypatch):
    def refuse(*args, **kwargs):
        raise NotImplementedError

    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    with replacing(tmp_path / "slow") as partial:
        partial.write_text("slow")
        write(tmp_path / "fast")
    assert {*os.listdir(tmp_path)} == {"slow", "fast"}
