"""A report's directory. Digests distinguish its files from those that a user created or edited."""

import contextlib
import hashlib
import json
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from feedgym.api.data import write_csv
from feedgym.api.utils import AnyPath, atomic_write, write_file
from feedgym_baselines.execution.manifests import Manifest
from feedgym_baselines.reports.migrations import find_legacy_report_files

PAGE = "report.html"
Content: TypeAlias = bytes | str | pd.DataFrame


class ReportManifest(Manifest):
    FILE_NAME = ".report.json"
    LATEST_VERSION = 1

    kind: str = "report"
    files: dict[str, str]  # SHA-256 digests, by relative path

    def encode(self) -> str:
        return json.dumps(self.model_dump())


def write_report_files(directory: AnyPath, files: Mapping[str, Content], kind: str) -> None:
    """Replace the previous report of this `kind` with `files`, which are keyed by relative path.

    All go to temporary paths first, so a full disk leaves the previous report intact. The page is
    deleted first and renamed last, so it never coexists with another report's tables.
    """
    directory, manifest = Path(directory).expanduser(), ReportManifest(kind=kind, files={})
    check_report_directory(directory, files, kind)
    with contextlib.ExitStack() as writes:  # committed in reverse order
        for name in sorted(files, key=lambda name: name != PAGE):
            path, content = writes.enter_context(atomic_write(directory / name)), files[name]
            if isinstance(content, pd.DataFrame):
                write_csv(content, path)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
            manifest.files[name] = _compute_digest(path)
        path = writes.enter_context(atomic_write(directory / manifest.FILE_NAME))
        path.write_text(manifest.encode(), "utf-8")
        for name in sorted(_find_unmodified_files(directory).files, key=lambda name: name != PAGE):
            (directory / name).unlink()


def check_report_directory(
    directory: AnyPath, names: Iterable[str] = (PAGE,), kind: str | None = None
) -> None:
    """Raise if writing `names` would replace a user's file or a report of another `kind`."""
    directory = Path(directory).expanduser()
    if directory.exists() and not directory.is_dir():
        raise ValueError(f"{directory} is a file, not an output directory")
    previous = _find_unmodified_files(directory)
    if previous.files and kind not in (None, previous.kind):
        raise ValueError(
            f"{directory} contains another kind of report ({previous.kind}); choose a new directory"
        )
    for name in names:
        if name not in previous.files and (directory / name).exists():
            raise ValueError(
                f"{directory / name} was not written by a report, or has been edited since; "
                "move it or choose another directory"
            )


def mark_outdated(directory: Path) -> None:
    """Add a notice to the page that new work has begun, in case that work is interrupted."""
    manifest = _find_unmodified_files(directory)
    page = (directory / PAGE).read_text("utf-8") if PAGE in manifest.files else None
    if page is not None and "alert outdated" not in page:
        notice = (
            '<p class="alert outdated">Out of date: new work began in this directory on '
            f"{format_current_time()}. This page, its tables and its figures predate it.</p>"
        )
        write_file(directory / PAGE, page.replace("<body>", f"<body>{notice}", 1))
        manifest.files[PAGE] = _compute_digest(directory / PAGE)
        manifest.write(directory)


def format_current_time() -> str:
    return f"{datetime.now().astimezone():%Y-%m-%d at %H:%M %Z}"


def _find_unmodified_files(directory: Path) -> ReportManifest:
    """Return the previous report's manifest, without the files that were edited or deleted."""
    if (manifest := ReportManifest.read(directory)) is None:
        paths = find_legacy_report_files(directory / PAGE)
        files = {path.relative_to(directory).as_posix(): _compute_digest(path) for path in paths}
        return ReportManifest(kind="study", files=files)
    for name, digest in list(manifest.files.items()):
        is_inside, path = not Path(name).anchor and ".." not in Path(name).parts, directory / name
        if not (is_inside and path.is_file() and _compute_digest(path) == digest):
            del manifest.files[name]
    return manifest


def _compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
