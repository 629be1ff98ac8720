"""Atomic writes of files and directories."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from feedgym.utils import atomic_io


def read_tree(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_text() if path.is_file() else None
        for path in directory.rglob("*")
    }


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "full")])
def test_failed_write_keeps_the_old_file_and_reports_its_path(tmp_path, error):
    atomic_io.write_file(tmp_path / "a.csv", "old")
    with pytest.raises(type(error)) as caught, atomic_io.atomic_write(tmp_path / "a.csv") as draft:
        draft.write_text("half")
        raise error
    assert read_tree(tmp_path) == {"a.csv": "old"}
    if isinstance(error, OSError):
        assert str(tmp_path / "a.csv") in str(caught.value)


def test_directory_is_replaced_atomically_or_restored(tmp_path, monkeypatch):
    def write_directory(name):
        with atomic_io.atomic_write(tmp_path / "log") as draft:
            atomic_io.write_file(draft / name, name)

    write_directory("first")
    write_directory("second")
    assert read_tree(tmp_path) == {"log": None, "log/second": "second"}
    monkeypatch.setattr(Path, "replace", lambda *_: sys.exit())
    with pytest.raises(SystemExit), atomic_io.atomic_write(tmp_path / "log") as draft:
        draft.mkdir()
    assert read_tree(tmp_path) == {"log": None, "log/second": "second"}


def test_atomic_write_into_keeps_other_entries(tmp_path):
    for name in ("mine", "report"):
        atomic_io.write_file(tmp_path / name, "old")
    with atomic_io.atomic_write_into(tmp_path) as draft:
        (draft / "report").write_text("new")
        assert (tmp_path / "report").read_text() == "old"
    assert read_tree(tmp_path) == {"mine": "old", "report": "new"}


def test_concurrently_created_file_is_not_overwritten(tmp_path):
    with (
        pytest.raises(FileExistsError),
        atomic_io.atomic_write(tmp_path / "a", overwrite=False) as draft,
    ):
        draft.write_text("mine")
        atomic_io.write_file(tmp_path / "a", "theirs")
    assert read_tree(tmp_path) == {"a": "theirs"}


def test_symlinks_and_permissions_are_preserved(tmp_path):
    atomic_io.write_file(tmp_path / "real", "old")
    (tmp_path / "real").chmod(0o600)
    (tmp_path / "link").symlink_to("real")
    atomic_io.write_file(tmp_path / "link", "new")
    assert read_tree(tmp_path) == {"real": "new", "link": "new"}
    assert os.stat(tmp_path / "real").st_mode & 0o777 == 0o600


@pytest.mark.slow
def test_next_write_removes_the_draft_of_a_killed_process(tmp_path):
    script = (
        "import os\nfrom feedgym.utils.atomic_io import atomic_write\n"
        "with atomic_write('a'): os._exit(1)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path)
    assert read_tree(tmp_path)
    atomic_io.write_file(tmp_path / "b", "b")
    assert read_tree(tmp_path) == {"b": "b"}
