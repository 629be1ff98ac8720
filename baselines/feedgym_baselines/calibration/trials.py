"""Simulate candidate models, each with its own seed, and measure their logs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from feedgym import Scenario
from feedgym.api.data import Window, export_log
from feedgym_baselines.evaluation.jobs import create_jobs, run_jobs
from feedgym_baselines.evaluation.run import Run
from feedgym_baselines.execution.executor import Executor

_FIRST_SEED = 10**9  # disjoint from typical evaluation seeds
_SEEDS_PER_FIT = 10**6


class Trial(NamedTuple):
    window: Window  # the whole run
    outside_likes: int


@dataclass
class TrialRunner:
    """Assigns seeds in submission order, so that results are independent of the worker count."""

    seed: int
    executor: Executor
    progress_bar: tqdm = field(default_factory=partial(tqdm, disable=True))
    run_count: int = 0

    def run_trials(
        self, policy: Any, scenarios: Sequence[Scenario], measure: Callable[[Trial], Any]
    ) -> list[Any]:
        """`measure` runs in the worker, so that only its result is serialized."""
        start = _FIRST_SEED + self.seed * _SEEDS_PER_FIT + self.run_count
        self.run_count += len(scenarios)
        (template,) = create_jobs(partial(_record_trial, measure), policy, scenarios[0], [start])
        jobs = [template.replace(scenario=s, seed=seed) for seed, s in enumerate(scenarios, start)]
        results = run_jobs(jobs, self.executor, is_lazy=False)
        self.progress_bar.update(len(jobs))
        return results


def _record_trial(measure: Callable[[Trial], Any], run: Run) -> Any:
    simulation = run.simulate().simulation
    log = export_log(simulation, follows=False)
    (window,) = log.split_windows(simulation.settings.days)
    return measure(Trial(window, int(np.count_nonzero(log.reactions["user"].isna()))))
