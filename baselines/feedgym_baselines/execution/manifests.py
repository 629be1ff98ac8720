"""The resume protocol: a locked output directory, and a manifest of its contents."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar, Self

from feedgym.api.utils import AnyPath, write_file
from feedgym_baselines.execution.directories import lock_directory
from feedgym_baselines.execution.versioned_file import VersionedFile


class Manifest(VersionedFile):
    FILE_NAME: ClassVar[str]
    # A directory without the manifest is rejected if an entry matches one of these patterns.
    OUTPUT_PATTERNS: ClassVar[tuple[str, ...]] = ("[!.]*",)

    @classmethod
    @contextlib.contextmanager
    def lock(cls, directory: AnyPath, resume: bool = True) -> Iterator[Self | None]:
        """Lock `directory`, and yield the manifest of the work to resume, or None if it is new."""
        with lock_directory(directory, cls.FILE_NAME, resume=resume, outputs=cls.OUTPUT_PATTERNS):
            yield cls.read(directory)

    @classmethod
    def read(cls, directory: AnyPath) -> Self | None:
        """Return None if `directory` has no manifest."""
        path = Path(directory).expanduser() / cls.FILE_NAME
        return cls.read_file(path) if path.is_file() else None

    def write(self, directory: AnyPath) -> None:
        write_file(Path(directory) / self.FILE_NAME, self.encode())
