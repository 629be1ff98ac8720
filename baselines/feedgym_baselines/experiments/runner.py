"""`run_experiment`: every comparison of two policies, stored in one directory."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

import feedgym
from feedgym import Scenario
from feedgym.api.utils import AnyPath, format_unknown_name
from feedgym_baselines.evaluation.run import RUN_COLUMNS
from feedgym_baselines.execution.executor import Executor
from feedgym_baselines.execution.records import describe_scenario
from feedgym_baselines.experiments import effects
from feedgym_baselines.experiments.comparison import PolicyPair, run_batches
from feedgym_baselines.experiments.recording import PER_USER_METRICS
from feedgym_baselines.experiments.report import write_report
from feedgym_baselines.experiments.results import Experiment
from feedgym_baselines.reports.descriptions import describe_policy
from feedgym_baselines.reports.directory import check_report_directory
from feedgym_baselines.reports.run_manifest import RunManifest


class ExperimentManifest(RunManifest):
    FILE_NAME = "experiment.json"
    REPORT_ENTRIES = ("effects.csv", "report.html", "tables", "figures")
    OUTPUT_PATTERNS = (*REPORT_ENTRIES, "runs")

    runs: list[str]  # run ids


def run_experiment(
    control: Any,
    treatment: Any,
    out: AnyPath,
    *,
    share: float = 0.5,
    by: str = "reader",
    seeds: int | Iterable[int] = 10,
    metric: str | None = None,
    period_days: int | None = None,
    alternatives: Mapping[str, Mapping[str, Any]] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    **settings: Any,
) -> Experiment:
    """Measure a treatment effect in full launches and A/B tests, and write a report.

    Args:
        control: The current policy.
        treatment: The new policy.
        out: The output directory. Repeating the call resumes its runs.
        share: The treated fraction of users in the A/B test.
        by: The randomization unit, "reader" or "creator".
        seeds: A count or a list of seeds.
        metric: The primary metric; by default engagement, or relevance without
            `relevance_response`.
        period_days: The length of a period in the time series.
        alternatives: Named settings under which the launch is repeated, as a sensitivity analysis.
        workers: The number of local processes; by default one per core.
        scheduler: The address of a Dask cluster.
        progress: Whether to show a progress bar.
        **settings: As in `evaluate`.

    Returns:
        The effect estimates, as tables.
    """
    executor = Executor(workers, scheduler, progress)
    pair = PolicyPair(control, treatment, seeds, settings)
    metric = _resolve_primary_metric(metric, pair.scenario)
    others = {
        name: PolicyPair(control, treatment, pair.seeds, values, name)
        for name, values in (alternatives or {}).items()
    }
    batches = [
        *pair.create_launch_jobs(period_days),
        pair.create_ab_test_jobs(share, by),
        *pair.create_replicate_jobs(),
    ]
    batches += [jobs for other in others.values() for jobs in other.create_launch_jobs(period_days)]
    directory = Path(out).expanduser()
    run_ids = [job.id for jobs in batches for job in jobs]
    manifest = ExperimentManifest(package_version=feedgym.__version__, runs=run_ids)
    with manifest.lock(directory) as previous:
        check_report_directory(directory, ["report.html", "effects.csv"])
        manifest.replace(previous, directory, is_verified=True, is_complete=False)
        runs = run_batches(batches, executor, directory)
        launches, other_runs = runs[:2], zip(others, runs[5::2], runs[6::2], strict=True)
        tables = [
            effects.compute_launch_effects(*arms).assign(world=name) for name, *arms in other_runs
        ]
        experiment = Experiment(
            policies={label: describe_policy(policy) for label, policy in pair.policies.items()},
            world=describe_scenario(pair.scenario),
            seeds=pair.seeds,
            share=share,
            by=by,
            metric=metric,
            effects=effects.compute_launch_effects(*launches),
            course=effects.compute_period_effects(*launches),
            test=effects.compute_ab_test_effects(*runs[:3]),
            segments=effects.compute_segment_effects(*launches),
            users=effects.compute_user_effects(*runs[3:5]),
            alternatives=pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(),
        )
        write_report(experiment, directory, workers)
    return experiment


def _resolve_primary_metric(metric: str | None, scenario: Scenario) -> str:
    """Default to engagement if interactions depend on relevance, and otherwise to relevance."""
    known = (*feedgym.METRICS, *scenario.custom_terms, *RUN_COLUMNS, *PER_USER_METRICS)
    if metric is not None and metric not in known:
        raise ValueError(format_unknown_name("metric", metric, known))
    return metric or ("engagement" if scenario.settings.relevance_response else "relevance")
