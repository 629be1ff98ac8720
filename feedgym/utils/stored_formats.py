"""Support for stored formats: the version check, and redirects for stored module paths."""

import importlib
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any


def check_format_version(source: object, version: Any, latest_version: int) -> None:
    """Raise ValueError unless `version` is from 1 to `latest_version`. `source` names the file."""
    if version not in range(1, latest_version + 1):
        raise ValueError(
            f"{source} has format_version {version!r}; this release reads up to {latest_version}"
        )


def redirect_modules(new_paths: Mapping[str, str]) -> None:
    """Make each old module path resolve names in its new module, which is imported on demand."""
    for old_path, new_path in new_paths.items():
        sys.modules[old_path] = _RedirectedModule(old_path, new_path)


class _RedirectedModule(ModuleType):
    def __init__(self, old_path: str, new_path: str) -> None:
        super().__init__(old_path)
        self._new_path = new_path

    def __getattr__(self, name: str) -> Any:
        if not name[0].isupper():  # stored files name only classes, and tools probe other names
            raise AttributeError(f"{self.__name__} has moved to {self._new_path}")
        return getattr(importlib.import_module(self._new_path), name)
