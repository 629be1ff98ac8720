"""The base model of stored files that have a format version."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel

from feedgym.api.utils import check_format_version


class VersionedFile(BaseModel):
    """Subclass this with the file's fields. Override `decode` and `encode` for other containers."""

    LATEST_VERSION: ClassVar[int]

    format_version: int = 0  # optional for type checkers; __init__ supplies LATEST_VERSION

    def __init__(self, /, **values: Any) -> None:
        super().__init__(**{"format_version": self.LATEST_VERSION, **values})

    @classmethod
    def read_file(cls, path: Path) -> Self:
        with _reject_malformed_file(path):
            version = (values := cls.decode(path))["format_version"]
        check_format_version(path, version, cls.LATEST_VERSION)
        with _reject_malformed_file(path):
            return cls(**cls.migrate(values))

    @classmethod
    def decode(cls, path: Path) -> dict[str, Any]:
        return json.loads(path.read_bytes())

    def encode(self) -> bytes | str:
        return self.model_dump_json(indent=2)

    @classmethod
    def migrate(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Convert the fields of any readable version to those of the latest."""
        return values


@contextlib.contextmanager
def _reject_malformed_file(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError) as error:
        message = f"{path} is damaged or not feedgym's; move it away and run again"
        raise ValueError(message) from error
