"""Atomic writes of files and directories.

A draft is written in a hidden temporary directory next to the target, and renamed once complete.
A full disk, an exception, Ctrl-C or a killed process therefore leaves the target unchanged.
"""

import contextlib
import errno
import os
import platform
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil

AnyPath = str | os.PathLike[str]

# A workspace is a temporary directory, named after the host and the process that own it.
_DRAFT_PREFIX = f".feedgym-draft-{platform.node()}-pid"


def write_file(
    path: AnyPath, content: str | bytes, *, overwrite: bool = True, remove_stale: bool = True
) -> None:
    """Write `content` to `path` atomically. A str is encoded as UTF-8."""
    with atomic_write(path, overwrite=overwrite, remove_stale=remove_stale) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


@contextlib.contextmanager
def atomic_write(
    path: AnyPath, *, overwrite: bool = True, remove_stale: bool = True
) -> Iterator[Path]:
    """Yield a draft path of the same name. On success, its file or directory replaces `path`.

    Missing parent directories are created. `remove_stale` lists the directory for stale drafts:
    to write thousands of files, call `remove_stale_drafts` once and pass `remove_stale=False`.
    """
    user_path = Path(path).expanduser()
    _check_overwrite(user_path, overwrite)
    if user_path.is_char_device() or user_path.is_fifo():  # a device or pipe must not be replaced
        yield user_path
        return
    target = user_path.resolve()  # follow a symbolic link
    # An empty directory is filled, not replaced: it may be a mount point or a working directory.
    fills_target = is_empty_directory(target)
    with _open_workspace(
        target if fills_target else target.parent, user_path, remove_stale
    ) as staging:
        draft = staging / (user_path.name or target.name)
        yield draft
        _sync_files(staging)
        _check_overwrite(user_path, overwrite)
        if fills_target:
            _move_entries(draft, target)
        else:
            _replace_entry(draft, target)


@contextlib.contextmanager
def atomic_write_into(directory: AnyPath) -> Iterator[Path]:
    """Yield an empty draft directory. On success, its entries are moved into `directory`.

    They replace entries of the same name, and the others are kept.
    """
    target = Path(directory).expanduser()
    with _open_workspace(target, target, remove_stale=True) as staging:
        yield staging
        _sync_files(staging)
        for entry in sorted(staging.iterdir()):
            _replace_entry(entry, target / entry.name)


def is_empty_directory(path: AnyPath) -> bool:
    """Ignores a mount point's `lost+found` and the stale drafts of killed processes."""
    directory = Path(path).expanduser()
    return directory.is_dir() and all(
        name == "lost+found" or name.startswith(_DRAFT_PREFIX) for name in os.listdir(directory)
    )


def check_output_directory(path: AnyPath) -> None:
    """Raise OSError unless files can be written in the directory `path`, without creating it."""
    _check_writable(Path(path).expanduser(), Path(path))


def check_output_file(path: AnyPath) -> None:
    """Raise OSError unless `atomic_write(path)` can write a file."""
    user_path = Path(path).expanduser()
    if user_path.is_char_device() or user_path.is_fifo():
        return
    target = user_path.resolve()
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    mount_points = (partition.mountpoint for partition in psutil.disk_partitions(all=True))
    if str(target) in mount_points:
        message = "Cannot replace a file that is a mount point; mount its directory instead"
        raise OSError(errno.EBUSY, message, str(path))
    _check_writable(target.parent, Path(path))


def _check_writable(directory: Path, reported_path: Path) -> None:
    """Create and remove a workspace, since permission bits do not show a read-only or full disk."""
    existing = next(filter(os.path.lexists, (directory, *directory.absolute().parents)))
    if not existing.is_dir():
        message = f"{existing} is not a directory"
        raise NotADirectoryError(errno.ENOTDIR, message, str(reported_path))
    with _open_workspace(existing, reported_path, remove_stale=True) as staging:
        (staging / "probe").write_bytes(b"0")


def remove_stale_drafts(directory: AnyPath) -> None:
    """Remove the drafts in `directory` of processes on this host that no longer exist."""
    for workspace in Path(directory).glob(f"{_DRAFT_PREFIX}*"):
        with contextlib.suppress(OSError, ValueError):  # owned by another user, or already removed
            pid = int(workspace.name.removeprefix(_DRAFT_PREFIX).partition("-")[0])
            if not psutil.pid_exists(pid):
                _remove_workspace(workspace)


@contextlib.contextmanager
def _open_workspace(directory: Path, reported_path: Path, remove_stale: bool) -> Iterator[Path]:
    try:
        directory.mkdir(parents=True, exist_ok=True)
        if remove_stale:
            remove_stale_drafts(directory)
        workspace = Path(tempfile.mkdtemp(prefix=f"{_DRAFT_PREFIX}{os.getpid()}-", dir=directory))
        try:
            (workspace / "new").mkdir()
            yield workspace / "new"
        finally:
            _remove_workspace(workspace)
    except OSError as error:  # ENOSPC has no filename, and a draft's path does not help users
        if error.errno and (error.filename is None or _DRAFT_PREFIX in str(error.filename)):
            raise OSError(error.errno, os.strerror(error.errno), str(reported_path)) from error
        raise


def _check_overwrite(path: Path, overwrite: bool) -> None:
    if not overwrite and path.exists():
        raise FileExistsError(f"{path} exists already")


def _sync_files(directory: Path) -> None:
    """Call fsync on every file: some file systems report a full disk only then."""
    for path in filter(Path.is_file, directory.rglob("*")):
        with path.open("r+b") as file:
            os.fsync(file.fileno())


def _replace_entry(draft: Path, target: Path) -> None:
    if target.exists():
        shutil.copymode(target, draft)
    if draft.is_dir() and target.is_dir():  # rename cannot replace a non-empty directory
        backup_directory = draft.parent.with_name("old")
        backup_directory.mkdir(exist_ok=True)
        target.rename(backup_directory / target.name)
    draft.replace(target)


def _move_entries(draft: Path, target: Path) -> None:
    """Move every entry of `draft` into the empty directory `target`, or none on an error."""
    if not draft.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    if not is_empty_directory(target):  # another process wrote to it concurrently
        raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY))
    with contextlib.ExitStack() as rollback:
        for entry in sorted(draft.iterdir()):
            rollback.callback(entry.rename(target / entry.name).rename, entry)
        rollback.pop_all()


def _remove_workspace(workspace: Path) -> None:
    """Remove `workspace`, after restoring any backup whose replacement did not complete."""
    for backup in workspace.glob("old/*"):
        if not (workspace.parent / backup.name).exists():
            backup.rename(workspace.parent / backup.name)
    shutil.rmtree(workspace, ignore_errors=True)
