"""`evaluate`: the metrics of policies over seeds, as a table."""

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from feedgym import make_scenario
from feedgym.api.simulation import check_period
from feedgym_baselines.evaluation.jobs import create_jobs, run_jobs
from feedgym_baselines.evaluation.run import Run
from feedgym_baselines.evaluation.validation import check_not_overridden, list_seeds
from feedgym_baselines.execution.executor import Executor
from feedgym_baselines.policies.adapters.conversion import label_policies

if TYPE_CHECKING:
    import pandas as pd


def evaluate(
    policies: Any,
    seeds: int | Iterable[int] = 10,
    *,
    period_days: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    **settings: Any,
) -> "pd.DataFrame":
    """Run each policy on each seed, from a fresh copy.

    Args:
        policies: Names, policies, functions of the observation and SB3 models, in a list or in a
            dict by label.
        seeds: A list, or a count that starts at 0.
        period_days: If given, a run has a row for each period of this many days.
        workers: The number of processes. By default, one for each core if that is faster.
        scheduler: The address of a Dask cluster to use instead.
        progress: Whether to show a progress bar.
        **settings: The environment's settings.

    Returns:
        A row for each policy and seed, with the final metrics. An undefined one is NaN.
    """
    import pandas as pd

    scenario, labelled = make_scenario(**settings), label_policies(policies)
    check_not_overridden(labelled.values(), settings)
    check_period(period_days, scenario.settings)
    record, seeds = functools.partial(_record_rows, period_days), list_seeds(seeds)
    jobs = [
        job
        for label, policy in labelled.items()
        for job in create_jobs(record, policy, scenario, seeds, label)
    ]
    with Executor(workers, scheduler, progress) as executor:
        results = run_jobs(jobs, executor)
    return pd.DataFrame(
        {"policy": job.identity["policy"], "seed": job.seed, **row}
        for job, rows in zip(jobs, results, strict=True)
        for row in rows
    )


def _record_rows(period_days: int | None, run: Run) -> list[dict[str, float]]:
    return run.simulate_periods(period_days) if period_days else [run.simulate().compute_metrics()]
