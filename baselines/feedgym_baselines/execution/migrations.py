"""Stored runs of formats 1 and 2, which have other ids and no prefix digest."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from feedgym_baselines.execution import records
from feedgym_baselines.execution.records import Record


def compute_legacy_key(identity: Mapping[str, Any], seed: int) -> str:
    """Return a digest of the identity fields that all formats have."""
    fields = {name: identity.get(name) for name in ("policy", "world", "options")}
    return records.compute_run_id(fields, seed)


def find_legacy_runs(directory: Path, known_ids: Collection[str]) -> Iterator[tuple[Path, Record]]:
    """Yield each legacy run's path and migrated record, the most recently written first."""
    paths = (path for path in directory.glob("*.json") if path.stem not in known_ids)
    for path in sorted(paths, key=lambda path: -path.stat().st_mtime_ns):
        record = records.read_record(path)
        if record["format_version"] == 1:
            record |= {
                "world": records.describe_settings(record["settings"], record["graph_digest"]),
                "options": {"period_days": None},
                "batch": record["policy_digest"][:6] + record["hooks_digest"][:6],
            }
        if record["format_version"] < 3:
            yield path, record
