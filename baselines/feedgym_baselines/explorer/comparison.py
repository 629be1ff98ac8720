"""Two policies on one seed. Each run is identical to that of `evaluate`."""

import contextlib
import math
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt

from feedgym.api.envs import LORENZ_QUANTILES, compute_lorenz_curves
from feedgym.api.simulation import Period, Simulation
from feedgym_baselines.evaluation.jobs import IsolationError, RunJob, check_concurrent, create_jobs
from feedgym_baselines.evaluation.run import Run
from feedgym_baselines.explorer.config import ExplorerConfig
from feedgym_baselines.policies.composite.switch import Switch
from feedgym_baselines.reports.descriptions import format_number
from feedgym_baselines.studies.analyses import degree_bins

ARMS = ("A", "B")
CUMULATIVE_METRICS = ("creator_gini", "content_gini", "engagement", "relevance", "active_creators",
                      "mean_reward")  # fmt: skip
TABLE_METRICS = (*CUMULATIVE_METRICS[:2], "creator_coverage", "content_coverage",
                 *CUMULATIVE_METRICS[2:])  # fmt: skip
WEEKLY_METRICS = CUMULATIVE_METRICS[:3]  # these respond to a policy switch immediately
_MAX_SERIES_POINTS = 240

Measurement = tuple[int, list[dict[str, float]]]  # a round, and each arm's metrics
Schedule = Annotated[list[tuple[NonNegativeInt, str]], Field(min_length=1)]  # first day, policy


class PolicyError(Exception):
    """Names the failed policy and the round. `__cause__` is the policy's own exception."""


class ComparisonSpec(BaseModel):
    preset: str
    topology: str
    seed: NonNegativeInt
    schedules: tuple[Schedule, Schedule]


class ComparisonSession:
    def __init__(self, config: ExplorerConfig, spec: ComparisonSpec) -> None:
        self._config, self._spec = config, spec
        self._scenario = config.create_scenario(spec.preset, spec.topology)
        self._description = config.describe_scenario(self._scenario)
        self._rounds_per_day = self._scenario.settings.rounds_per_day
        self.round, self.round_count = 0, self._scenario.settings.rounds
        self._runs: list[Run] = []  # started lazily, so that an idle page uses no resources
        self._cumulative: list[Measurement] = []
        self._weekly: list[Measurement] = []
        self._current_week: list[Period] = []

    def try_update_spec(self, spec: ComparisonSpec) -> bool:
        """Return whether the runs can continue under `spec`. A policy switch requires a replay."""
        return spec == self._spec

    def run_round(self) -> None:
        rounds_per_week = 7 * self._rounds_per_day
        if self.round == 0:
            self._start_runs()
        if self.round % rounds_per_week == 0:
            self._current_week = [Period(run.simulation) for run in self._runs]
        for arm, run in enumerate(self._runs):
            with self._wrap_policy_errors(arm):
                run.simulate(1)
        self.round += 1
        if self.round % rounds_per_week == 0:
            metrics = [period.get_subset().compute_metrics() for period in self._current_week]
            self._weekly.append((self.round, metrics))
        if self.round % math.ceil(self.round_count / _MAX_SERIES_POINTS) == 0:
            self._cumulative.append(self._measure_runs())

    def build_frame(self) -> dict[str, Any]:
        frame = {"settings": self._description, "rounds_per_day": self._rounds_per_day}
        if not self._runs:
            return frame | {"sources": {}}
        sources, cumulative = {}, [*self._cumulative, latest := self._measure_runs()]
        for arm, (name, run) in enumerate(zip(ARMS, self._runs, strict=True)):
            lorenz_curves = compute_lorenz_curves(run.simulation)
            sources[f"time_{name}"] = self._build_series(cumulative, arm, CUMULATIVE_METRICS)
            sources[f"weeks_{name}"] = self._build_series(self._weekly, arm, WEEKLY_METRICS)
            sources[f"lorenz_{name}"] = {"share": LORENZ_QUANTILES, **lorenz_curves}
            sources[f"degree_{name}"] = _bin_impressions_by_degree(run.simulation)
            sources[f"switch_{name}"] = {"day": [day for day, _ in self._spec.schedules[arm][1:]]}
        table = [[format_number(metrics[name]) for name in TABLE_METRICS] for metrics in latest[1]]
        return frame | {"sources": sources, "table": table}

    def _measure_runs(self) -> Measurement:
        return self.round, [run.compute_metrics() for run in self._runs]

    def _build_series(self, points: list[Measurement], arm: int, names: tuple[str, ...]) -> Any:
        series = {name: [metrics[arm][name] for _, metrics in points] for name in names}
        return {"day": [round_index / self._rounds_per_day for round_index, _ in points], **series}

    def _start_runs(self) -> None:
        jobs = [self._create_job(arm) for arm in range(len(ARMS))]
        try:
            check_concurrent(jobs)
        except IsolationError as error:
            raise PolicyError(str(error)) from error
        for arm, job in enumerate(jobs):
            with self._wrap_policy_errors(arm):
                self._runs.append(job.start_run())

    def _create_job(self, arm: int) -> RunJob:
        (_, first_label), *switches = self._spec.schedules[arm]
        policy = self._config.policies[first_label]
        with self._wrap_policy_errors(arm):
            for day, label in switches:
                policy = Switch(policy, self._config.policies[label], day)
            return create_jobs(Run.simulate, policy, self._scenario, [self._spec.seed])[0]

    @contextlib.contextmanager
    def _wrap_policy_errors(self, arm: int) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:  # a user-defined policy can raise any exception
            day = self.round // self._rounds_per_day
            labels = " → ".join(label for _, label in self._spec.schedules[arm])
            raise PolicyError(
                f"Policy {ARMS[arm]}, {labels}, failed on day {day + 1}, in round "
                f"{self.round + 1}: {type(error).__name__}: {error}"
            ) from error


def _bin_impressions_by_degree(simulation: Simulation) -> dict[str, Any]:
    """Return the creators' mean impression count per degree bin (Eq. 7); NaN for an empty bin."""
    degrees, state = simulation.network.count_followers(), simulation.get_public_state()
    edges = degree_bins(simulation.settings.topology, degrees.max())
    is_creator = state.contents_created > 0
    counts = np.histogram(degrees[is_creator], edges)[0]
    sums = np.histogram(degrees[is_creator], edges, weights=state.creator_impressions[is_creator])
    means = sums[0] / np.where(counts, counts, np.nan)
    return {"degree": (edges[:-1] + edges[1:]) / 2, "impressions": means, "creators": counts}
