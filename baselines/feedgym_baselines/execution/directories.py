"""Output directories of resumable work: locking them, and archiving outdated reports."""

import contextlib
import filecmp
import itertools
import logging
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from feedgym.api.utils import AnyPath, atomic_write, remove_stale_drafts
from feedgym_baselines.execution.records import normalize_json

LOCK_FILE = ".lock"
ARCHIVE_DIRECTORY = "earlier"  # the subdirectory for outdated files; nothing is deleted


@contextlib.contextmanager
def lock_directory(
    directory: AnyPath, manifest: str, *, resume: bool = True, outputs: Iterable[str] = ("[!.]*",)
) -> Iterator[bool]:
    """Lock the directory against other processes, and yield whether it has work to resume.

    It has if it contains the file `manifest`, which the caller writes first. Any other directory
    is rejected if an entry matches a pattern in `outputs`. The lock is reentrant.
    """
    path = Path(directory).expanduser()
    if path.exists() and not path.is_dir():
        raise ValueError(f"{path} is a file, not an output directory")
    existing = [entry.name for pattern in outputs for entry in path.glob(pattern)]
    if existing and not (path / manifest).exists():
        raise ValueError(f"{path} contains {existing[0]} but no {manifest}: choose a new directory")
    path.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path.resolve() / LOCK_FILE, timeout=0, is_singleton=True)
    try:
        acquired = lock.acquire()
    except filelock.Timeout:
        raise ValueError(f"another command is writing to {path}; use a new directory") from None
    with acquired:
        remove_stale_drafts(path)
        if (path / manifest).exists() and not resume:
            raise ValueError(
                f"{path} already contains a run: resume it, or choose another directory"
            )
        yield (path / manifest).exists()


def check_resume_compatible(
    directory: AnyPath, stored: Mapping[str, Any], requested: Mapping[str, Any]
) -> None:
    """Raise unless `requested` matches `stored`. Keys that a later release added are ignored."""
    requested = normalize_json(requested)
    differences = [
        f"{name} was {value!r} and is now {requested.get(name)!r}"
        for name, value in stored.items()
        if value != requested.get(name)
    ]
    if differences:
        raise ValueError(f"{directory} contains another run: {'; '.join(differences[:3])}")


def archive_report(directory: Path, table: str, entries: Iterable[str]) -> None:
    """Copy `entries` to earlier/, unless a report with an identical `table` file is there."""
    if not (directory / table).exists():
        return
    archived_tables = directory.glob(f"{ARCHIVE_DIRECTORY}/report-*/{table}")
    if any(filecmp.cmp(archived, directory / table, shallow=False) for archived in archived_tables):
        return
    paths = (directory / ARCHIVE_DIRECTORY / f"report-{index}" for index in itertools.count(1))
    archive = next(path for path in paths if not path.exists())
    with atomic_write(archive) as temporary_path:
        temporary_path.mkdir()
        for entry in filter(Path.exists, (directory / name for name in entries)):
            (shutil.copytree if entry.is_dir() else shutil.copy)(entry, temporary_path / entry.name)
    logging.getLogger("feedgym").warning(f"The previous report is archived in {archive}.")
