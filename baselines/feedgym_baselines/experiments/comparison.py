"""The jobs that compare two policies in one scenario, and the public functions that run them."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from feedgym import Scenario, make_scenario
from feedgym.api.simulation import check_period
from feedgym.api.utils import AnyPath, format_unknown_name
from feedgym_baselines.evaluation.jobs import RunJob, check_concurrent, create_jobs, run_and_store
from feedgym_baselines.evaluation.validation import check_not_overridden, check_policy, list_seeds
from feedgym_baselines.execution.executor import Executor
from feedgym_baselines.execution.records import Record
from feedgym_baselines.experiments import effects, recording
from feedgym_baselines.experiments.split import Split
from feedgym_baselines.policies.adapters.conversion import label_policies

DAYS_PER_WEEK = 7


class PolicyPair:
    """Validates its arguments and creates jobs. `name` identifies an alternative scenario."""

    def __init__(
        self,
        control: Any,
        treatment: Any,
        seeds: int | Iterable[int],
        settings: Mapping[str, Any],
        name: str | None = None,
    ) -> None:
        self.scenario: Scenario = make_scenario(**settings)
        self._source = (
            f"alternative {name}" if name is not None and self.scenario.has_hooks else None
        )
        self.policies = label_policies([control, treatment])
        self.seeds = list_seeds(seeds)
        if len(self.seeds) < 2:
            raise ValueError(f"seeds must be 2 or more for a confidence interval; got {self.seeds}")
        check_not_overridden(self.policies.values(), settings)
        for policy in self.policies.values():
            check_policy(policy, self.scenario)

    def create_launch_jobs(self, period_days: int | None = None) -> list[list[RunJob]]:
        """Return each policy's full-launch jobs. Periods default to 7 days, or 1 in a short run."""
        settings = self.scenario.settings
        check_period(period_days, settings)
        days = period_days or (DAYS_PER_WEEK if settings.days >= 3 * DAYS_PER_WEEK else 1)
        record = functools.partial(recording.record_launch, days)
        return self._create_jobs(record, self.seeds, period_days=days)

    def create_ab_test_jobs(self, share: float, by: str) -> list[RunJob]:
        """Return one A/B test job per seed."""
        control, treatment = self.policies.values()
        split = Split(control, treatment, share, by)
        jobs = create_jobs(recording.record_ab_test, split, self.scenario, self.seeds)
        check_concurrent([arm_jobs[0] for arm_jobs in self.create_launch_jobs()])
        return jobs

    def create_replicate_jobs(self) -> list[list[RunJob]]:
        """Return each policy's replicate jobs, on the population of the first seed."""
        start = functools.partial(recording.start_replicate, self.seeds[0])
        record, replicates = recording.record_replicate, range(recording.REPLICATE_COUNT)
        return self._create_jobs(record, replicates, start=start, people=self.seeds[0])

    def _create_jobs(self, record: Any, seeds: Iterable[int], **options: Any) -> list[list[RunJob]]:
        return [
            create_jobs(record, policy, self.scenario, seeds, label, source=self._source, **options)
            for label, policy in self.policies.items()
        ]


def run_batches(
    batches: list[list[RunJob]], executor: Executor, directory: AnyPath | None = None
) -> list[list[Record]]:
    """Submit all batches together, so that no worker idles. Return the records of each batch."""
    all_jobs = [job for jobs in batches for job in jobs]
    with executor:
        records = iter(run_and_store(all_jobs, executor, directory))
    return [[next(records) for _ in jobs] for jobs in batches]


def ab_test(
    control: Any,
    treatment: Any,
    share: float = 0.5,
    by: str = "reader",
    seeds: int | Iterable[int] = 10,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """Compare an A/B test's estimate with the global treatment effect of a full launch.

    Args:
        control: The current policy, in any form that `evaluate` accepts.
        treatment: The policy that would replace it.
        share: The fraction of users in the treatment arm.
        by: The randomization unit: "reader" or "creator".
        seeds: A seed count or the seeds; at least 2.
        **settings: As in `evaluate`, as are `workers`, `scheduler` and `progress`.

    Returns:
        One row per `metric`: its `control` mean, the `measured` and `true` effects, and the
            interference `bias`. `_low` and `_high` columns give 95% confidence intervals.
    """
    pair = PolicyPair(control, treatment, seeds, settings)
    batches = [
        *pair.create_launch_jobs(pair.scenario.settings.days),
        pair.create_ab_test_jobs(share, by),
    ]
    return effects.compute_ab_test_effects(
        *run_batches(batches, Executor(workers, scheduler, progress))
    )


def winners_and_losers(
    control: Any,
    treatment: Any,
    by: str = "group",
    seeds: int | Iterable[int] = 10,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """Estimate the heterogeneous treatment effects of a full launch, per segment or per user.

    Args:
        control: The current policy, in any form that `evaluate` accepts.
        treatment: The policy that would replace it.
        by: "group", "followers", "quality", "joined", or "user" for the first seed's users.
        seeds: A seed count or the seeds; at least 2.
        **settings: As in `evaluate`, as are `workers`, `scheduler` and `progress`.

    Returns:
        One row per `segment` or `user` and `outcome` (impressions as a creator, relevance as a
            reader): the `control` and `treatment` means, the `change` and a `verdict`.
    """
    if by not in (choices := (*recording.TRAITS, "user")):
        raise ValueError(f"by: {format_unknown_name('trait', by, choices)}")
    pair = PolicyPair(control, treatment, seeds, settings)
    batches = (
        pair.create_replicate_jobs()
        if by == "user"
        else pair.create_launch_jobs(pair.scenario.settings.days)
    )
    records = run_batches(batches, Executor(workers, scheduler, progress))
    if by == "user":
        return effects.compute_user_effects(*records)
    table = effects.compute_segment_effects(*records)
    return table[table.pop("by") == by].reset_index(drop=True)
