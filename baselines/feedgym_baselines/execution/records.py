"""The file format of stored runs and of the manifests that list them."""

import hashlib
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pydantic_core

from feedgym import Scenario, Settings
from feedgym.api.simulation import GENERATED_TOPOLOGIES
from feedgym.api.utils import write_file
from feedgym_baselines.execution.versioned_file import VersionedFile

Record = dict[str, Any]


class RecordFile(VersionedFile, extra="allow"):
    """A JSON list of one record, which pandas reads as a row."""

    LATEST_VERSION = 3

    @classmethod
    def decode(cls, path: Path) -> Record:
        (record,) = json.loads(path.read_bytes())
        return record

    def encode(self) -> bytes:
        fields = {name: value for name, value in self if name != "format_version"}
        return _to_json([{**fields, "format_version": self.LATEST_VERSION}])


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    write_file(path, RecordFile(**record).encode(), remove_stale=False)


def read_record(path: Path) -> Record:
    return dict(RecordFile.read_file(path))


def compute_run_id(identity: Mapping[str, Any], seed: int | None) -> str:
    text = json.dumps(normalize_json([identity, seed]), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def describe_scenario(scenario: Scenario) -> dict[str, Any]:
    """Return a description that stays valid when files move and releases add settings."""
    return describe_settings(scenario.settings.model_dump(), scenario.compute_fingerprint())


def describe_settings(settings: Mapping[str, Any], graph: str | None) -> dict[str, Any]:
    """Return the preset and the settings that differ from it. `graph` is a fingerprint."""
    defaults = normalize_json(Settings(preset=settings["preset"]).model_dump())
    is_generated = settings["topology"] in GENERATED_TOPOLOGIES
    ignored = ("users",) if is_generated else ("users", "topology", "directed", "groups")
    changed = {
        name: value
        for name, value in normalize_json(settings).items()
        if value != defaults.get(name) and name not in ignored
    }
    return {"preset": settings["preset"], **changed, "graph": graph}


def normalize_json(value: Any) -> Any:
    """Return `value` as it is read back from a file: lists for tuples, and None for NaN."""
    return json.loads(_to_json(value))


def replace_null_with_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: replace_null_with_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(replace_null_with_nan, value))
    return math.nan if value is None else value


def _to_json(value: Any) -> bytes:
    return pydantic_core.to_json(value, inf_nan_mode="null", fallback=lambda array: array.tolist())
