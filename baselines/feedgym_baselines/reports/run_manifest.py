"""The manifest of a directory that contains stored runs and their report."""

from pathlib import Path
from typing import Any, ClassVar, Self

from feedgym_baselines.execution.directories import archive_report
from feedgym_baselines.execution.manifests import Manifest
from feedgym_baselines.execution.records import RecordFile
from feedgym_baselines.reports.directory import mark_outdated


class RunManifest(RecordFile, Manifest, extra="ignore"):
    REPORT_ENTRIES: ClassVar[tuple[str, ...]]  # the main table first

    package_version: str
    runs: list[Any]

    def replace(
        self, previous: Self | None, directory: Path, is_verified: bool, is_complete: bool
    ) -> None:
        """Write this manifest over `previous`, whose report is archived if its runs are outdated.

        `is_verified` is false if a replay differed, and `is_complete` if a run is missing.
        """
        is_unchanged = previous is not None and is_verified and previous.runs == self.runs
        if previous is not None and not is_unchanged:
            entries = self.REPORT_ENTRIES
            archive_report(directory, entries[0], (self.FILE_NAME, *entries))
        if not (is_unchanged and is_complete):
            mark_outdated(directory)
        self.write(directory)
