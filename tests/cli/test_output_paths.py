"""Commands write to any usable output path, and reject an unusable one before they run."""

import errno
import os
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from feedgym import read_log
from feedgym.simulation.episode import Simulation
from feedgym.utils import atomic_io
from feedgym_baselines import simulate
from feedgym_baselines.cli.app import build_app
from feedgym_training import cli as training_cli

SETTINGS = ["--n-users", "30", "--activity", "0.3", "--days", "1"]
LOG_FILES = ["follows.csv", "impressions.csv", "posts.csv", "reactions.csv"]
# The output path is appended to each argument list.
COMMANDS = {
    "audit": ["audit", "missing", "--out"],
    "benchmark": ["benchmark", "RC", "--csv"],
    "calibrate": ["calibrate", "missing", "--policy", "RC", "--out"],
    "evaluate": ["evaluate", "RC", "--csv"],
    "experiment": ["experiment", "RC", "P", "--out"],
    "impressions": ["impressions", "RC"],
    "reproduce": ["reproduce", "--out"],
    "simulate": ["simulate", "RC", "--out"],
    "sweep": ["sweep", "missing.toml", "--out"],
    "run": ["run", "--out"],
    "frontier": ["frontier", "--out"],
}
TRAINING_COMMANDS = ("run", "frontier")
COMMAND_CASES = [
    pytest.param(name, marks=[pytest.mark.torch] if name in TRAINING_COMMANDS else [])
    for name in COMMANDS
]


def run_command(*arguments):
    app = training_cli.app if arguments[0] in TRAINING_COMMANDS else build_app()
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def forbid_runs(monkeypatch):
    monkeypatch.setattr(Simulation, "__init__", lambda *_: pytest.fail("a run was started"))


@pytest.mark.slow
@pytest.mark.parametrize("template", [".", "../output", "{output}", "../link"])
def test_simulate_fills_the_working_directory_without_replacing_it(tmp_path, monkeypatch, template):
    output = tmp_path / "output"
    output.mkdir()
    (tmp_path / "link").symlink_to(output)
    monkeypatch.chdir(output)
    run_command("simulate", "RC", "--out", template.format(output=output), *SETTINGS)
    assert sorted(os.listdir()) == LOG_FILES
    expected = simulate("RC", n_users=30, activity=0.3, days=1)
    assert read_log(".").posts["time"].tolist() == expected.posts["time"].tolist()


def test_simulate_fills_an_empty_mount_point(tmp_path, monkeypatch):
    def restrict_to_mount_point(rename):
        def rename_within(source, target):
            paths = Path(source), Path(target)
            # Numba also renames files, in its cache directory.
            touches_mount_point = any(path.is_relative_to(tmp_path) for path in paths)
            if touches_mount_point and not all(tmp_path in path.parents for path in paths):
                raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
            rename(source, target)

        return rename_within

    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, restrict_to_mount_point(getattr(os, name)))
    run_command("simulate", "RC", "--out", tmp_path, *SETTINGS)
    assert sorted(os.listdir(tmp_path)) == LOG_FILES


def test_an_interrupted_directory_write_is_rolled_back(tmp_path, monkeypatch):
    (tmp_path / "lost+found").mkdir()
    rename = os.rename

    def rename_until_interrupted(source, target):
        if Path(target) == tmp_path / "second":
            raise KeyboardInterrupt
        rename(source, target)

    monkeypatch.setattr(os, "rename", rename_until_interrupted)
    with pytest.raises(KeyboardInterrupt), atomic_io.atomic_write(tmp_path) as temp_path:
        for name in ("first", "second"):
            atomic_io.write_file(temp_path / name, name)
    assert os.listdir(tmp_path) == ["lost+found"]


def test_a_directory_write_fails_if_another_writer_added_files(tmp_path):
    with pytest.raises(OSError, match="not empty"), atomic_io.atomic_write(tmp_path) as temp_path:
        atomic_io.write_file(temp_path / "posts.csv", "ours")
        atomic_io.write_file(tmp_path / "posts.csv", "theirs")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


@pytest.mark.slow
@pytest.mark.usefixtures("forbid_runs")
@pytest.mark.parametrize("command", COMMAND_CASES)
def test_a_path_below_a_file_is_rejected_before_the_run(tmp_path, command):
    (tmp_path / "file").write_text("")
    with pytest.raises(OSError, match="file is not a directory"):
        run_command(*COMMANDS[command], tmp_path / "file" / "results" / "output")


@pytest.mark.slow
@pytest.mark.usefixtures("forbid_runs")
@pytest.mark.parametrize("command", COMMAND_CASES)
def test_a_read_only_file_system_is_rejected_before_the_run(tmp_path, monkeypatch, command):
    def fail_to_create(prefix, dir):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), os.path.join(dir, prefix))

    monkeypatch.setattr(tempfile, "mkdtemp", fail_to_create)
    with pytest.raises(OSError, match="Read-only") as error_info:
        run_command(*COMMANDS[command], tmp_path / "results" / "output")
    assert error_info.value.filename == str(tmp_path / "results" / "output")
    assert not os.listdir(tmp_path)


@pytest.mark.slow
@pytest.mark.usefixtures("forbid_runs")
@pytest.mark.parametrize("command", ["benchmark", "evaluate", "impressions"])
def test_a_csv_path_that_cannot_be_written_is_rejected(tmp_path, monkeypatch, command):
    existing = tmp_path / "runs.csv"
    existing.write_text("old")
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(ValueError, match="pass --overwrite"):
        run_command(*COMMANDS[command], "~/runs.csv")
    partition = SimpleNamespace(mountpoint=str(existing))
    monkeypatch.setattr("psutil.disk_partitions", lambda all: [partition])
    with pytest.raises(OSError, match="is a mount point"):
        run_command(*COMMANDS[command], existing, "--overwrite")
    monkeypatch.setitem(sys.modules, "zstandard", None)
    with pytest.raises(ValueError, match="requires the package zstandard"):
        run_command(*COMMANDS[command], tmp_path / "runs.csv.zst")
    assert existing.read_text() == "old"
