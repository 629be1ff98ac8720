"""TOML study files. The manual has the reference."""

import contextlib
import sys
import tomllib
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError, model_validator

from feedgym import Settings
from feedgym.api.utils import AnyPath, format_unknown_name
from feedgym_baselines.policies.registry import parse_policy
from feedgym_baselines.studies.study import Study

_EXPECTED_TYPES = {  # for error messages: the type of each key's value, then that of its elements
    "title": ["a string"],
    "policies": ["a list or a table of policies", 'a string, such as "F(follower_share=0.3)"'],
    "seeds": ["a count or a list", "an int"],
    "period_days": ["an int"],
    "variants": ["a table of tables", "a table"],
    "baselines": ["a table", "a policy's label"],
}


class _StudyFile(BaseModel, strict=True, extra="allow"):
    title: str
    policies: list[str] | dict[str, str] | None = None
    seeds: int | list[int] | None = None
    period_days: int | None = None
    settings: dict[str, Any] | None = None
    sweep: dict[str, Any] | None = None
    variants: dict[str, dict[str, Any]] | None = None
    baselines: dict[str, str] | None = None

    @model_validator(mode="after")
    def check_names(self) -> Self:
        keys, settings = _StudyFile.model_fields, Settings.model_fields
        for key in self.model_extra or ():
            if key in settings:
                raise ValueError(f"{key} is a setting: put it under [settings] or [sweep]")
            raise ValueError(format_unknown_name("key", key, keys))
        variants = {f"variants.{name}": table for name, table in (self.variants or {}).items()}
        for key, table in {"settings": self.settings, "sweep": self.sweep, **variants}.items():
            for name in table or ():
                if name in keys:
                    raise ValueError(f"{key}.{name}: put {name} above the first [table]")
                if name not in settings:
                    raise ValueError(f"{key}: {format_unknown_name('setting', name, settings)}")
        if not self.policies:
            raise ValueError('policies is required, as in policies = ["RC", "P"]')
        return self


def read_study(path: AnyPath) -> Study:
    """Return the study in the TOML file `path`, whose directory resolves its paths and modules."""
    path = Path(path)
    try:
        values = {"title": path.stem, **tomllib.loads(path.read_text("utf-8-sig"))}
        _StudyFile.model_validate(values)
        directory = str(path.absolute().parent)
        if directory not in sys.path[:1]:
            sys.path.insert(0, directory)  # permanently, since a policy may import during a run
        with contextlib.chdir(directory):
            policies, settings = _parse_policies(values.pop("policies")), values.pop("settings", {})
            return Study(policies, **values, **settings)
    except UnicodeDecodeError:
        raise ValueError(f"{path}: save the file as UTF-8") from None
    except ValueError as error:
        raise ValueError(f"{path}: {_format_error(error)}") from error


def _format_error(error: ValueError) -> str:
    if not isinstance(error, ValidationError) or error.title != _StudyFile.__name__:
        return str(error)
    # A union reports an error for each of its types. The deepest one is the most specific.
    detail = max(error.errors(), key=lambda detail: len(detail["loc"]))
    if detail["type"] == "value_error":
        return str(detail["ctx"]["error"])
    key, *indices = detail["loc"]
    indices = indices[1:] if key in ("policies", "seeds") else indices  # omit the union's type
    location = "".join(f"[{index}]" if isinstance(index, int) else f".{index}" for index in indices)
    expected = _EXPECTED_TYPES.get(str(key), ["a table"])[len(indices)]
    return f"{key}{location} must be {expected}, not {detail['input']!r}"


def _parse_policies(texts: list[str] | dict[str, str]) -> Any:
    if isinstance(texts, list):
        return [_parse_policy("policies", text) for text in texts]
    return {label: _parse_policy(f"policies.{label}", text) for label, text in texts.items()}


def _parse_policy(key: str, text: str) -> Any:
    try:
        return parse_policy(text)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from error
