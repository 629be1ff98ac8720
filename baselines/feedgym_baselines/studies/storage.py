"""A study's directory: study.json lists its runs, which the run store keeps in runs/."""

from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import Field

import feedgym
from feedgym.api.utils import AnyPath
from feedgym_baselines.execution.records import Record, replace_null_with_nan
from feedgym_baselines.execution.store import RunStore
from feedgym_baselines.reports.run_manifest import RunManifest
from feedgym_baselines.studies.results import KEYS, Results
from feedgym_baselines.studies.study import RunKey, Study

_TABLE_DTYPES: dict[str, dict[str, Any]] = {
    "volumes": {"entity": object, "volume": np.int64, "count": np.int64},
    "degrees": dict.fromkeys(("degree", "creators", "volume", "reach"), np.int64),
    "ages": {"age": np.int64, "rho": float},
    "nodes": {"user": object, "degree": np.int64, "volume": np.int64, "relative_volume": float},
    "ties": {"follower": np.int16, "followee": np.int16},
}


class StudyManifest(RunManifest):
    """The fields other than `runs` and `failures` are those of `Results`."""

    FILE_NAME = "study.json"
    REPORT_ENTRIES = ("runs.csv", "report.html", "table1.csv", "figures", "tables")
    OUTPUT_PATTERNS = REPORT_ENTRIES

    title: str
    policies: list[str]
    descriptions: dict[str, str] = Field(default_factory=dict)  # absent in format 1
    paper_feeds: dict[str, str]
    baselines: dict[str, str]
    seeds: list[int]
    swept: list[str]
    settings: dict[str, Record]
    runs: list[RunKey]
    failures: dict[str, dict[str, str]]  # the error and traceback, by run id

    @classmethod
    def from_study(cls, study: Study, store: RunStore) -> Self:
        copied = ("policies", "descriptions", "paper_feeds", "baselines", "seeds", "swept", "runs")
        return cls(
            **{name: getattr(study, name) for name in copied},
            title=str(study.title),
            package_version=feedgym.__version__,
            settings={name: each.settings.model_dump() for name, each in study.scenarios.items()},
            failures={
                run_id: {"error": failure.error, "traceback": failure.traceback}
                for run_id, failure in store.failures.items()
            },
        )


def load_results(folder: AnyPath) -> Results:
    """Return the finished runs of the study last started in the output directory `folder`."""
    if (manifest := StudyManifest.read(folder)) is None:
        raise ValueError(f"{folder} is not a study directory: it has no {StudyManifest.FILE_NAME}")
    store, rows, periods, records, failures = RunStore(folder), [], [], [], []
    for run in manifest.runs:
        keys = {key: getattr(run, key) for key in KEYS}
        if run.id in manifest.failures:
            failures.append({**keys, "run": str(run), **manifest.failures[run.id]})
        elif store.get_path(run.id).exists():
            record, settings = store.read(run.id), manifest.settings[run.variant]
            keys |= {name: settings.get(name) for name in manifest.swept}
            rows.append(keys | replace_null_with_nan(record["metrics"]))
            periods += [keys | row for row in replace_null_with_nan(record.get("periods", []))]
            records.append({name: _to_arrays(record, name) for name in _TABLE_DTYPES})
    labels = [*KEYS, *manifest.swept]
    metrics = list(dict.fromkeys(name for row in rows for name in row if name not in labels))
    runs = pd.DataFrame(rows, columns=[*labels, *metrics])
    period_columns = [*labels, "period", "first_day", "last_day", *metrics]
    return Results(
        **manifest.model_dump(exclude={"format_version", "runs", "failures"}),
        metrics=[name for name in metrics if name != "reinforcement_defined"],
        planned=len(manifest.runs),
        runs=runs,
        periods=pd.DataFrame(periods, columns=period_columns),
        **{name: _concatenate_table(runs, records, name) for name in _TABLE_DTYPES},
        failures=pd.DataFrame(failures, columns=[*KEYS, "run", "error", "traceback"]),
    )


def _to_arrays(record: Record, table: str) -> dict[str, Any]:
    dtypes = _TABLE_DTYPES[table]
    return {column: np.array(record[table][column], dtype) for column, dtype in dtypes.items()}


def _concatenate_table(runs: pd.DataFrame, records: list[Record], table: str) -> pd.DataFrame:
    dtypes, parts = _TABLE_DTYPES[table], [record[table] for record in records]
    lengths = [len(part[next(iter(dtypes))]) for part in parts]
    columns = {
        name: np.concatenate([np.empty(0, dtype), *(part[name] for part in parts)])
        for name, dtype in dtypes.items()
    }
    return runs.loc[runs.index.repeat(lengths), KEYS].reset_index(drop=True).assign(**columns)
