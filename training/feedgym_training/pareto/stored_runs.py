"""Evaluation of policies through the run store. Workers import this, so it avoids torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from feedgym import Scenario
from feedgym_baselines.evaluation.jobs import create_jobs, run_and_store
from feedgym_baselines.evaluation.run import Run
from feedgym_baselines.execution.executor import Executor
from feedgym_baselines.policies.adapters.conversion import label_policies


def evaluate_families(
    executor: Executor,
    directory: Path,
    scenario: Scenario,
    seeds: range,
    families: Mapping[str, Any],
) -> pd.DataFrame:
    """Return a row for each policy and seed, reusing the runs stored in `directory`."""
    jobs, rows = [], []
    for family, policies in families.items():
        for label, policy in (label_policies(policies) if policies else {}).items():
            source = family if family == "yours" else None  # a user's label may equal a baseline's
            jobs += create_jobs(_compute_record, policy, scenario, seeds, label, source=source)
            rows += [{"policy": label, "seed": seed, "family": family} for seed in seeds]
    records = run_and_store(jobs, executor, directory)
    return pd.DataFrame(row | record["metrics"] for row, record in zip(rows, records, strict=True))


def _compute_record(run: Run) -> dict[str, Any]:
    return {"metrics": run.simulate().compute_metrics()}
