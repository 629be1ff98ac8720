"""Calibrate settings to a log in three stages: posting, engagement, and the overall rates."""

import math
import os
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from feedgym import Log, make_scenario, read_log
from feedgym.api.data import KINDS, FilePath, compute_summary_statistics
from feedgym.api.utils import Array
from feedgym_baselines.calibration import model_space
from feedgym_baselines.calibration.fixed_settings import FixedSettings
from feedgym_baselines.calibration.goodness_of_fit import compare_statistics, select_near_best
from feedgym_baselines.calibration.model_space import MODEL_ASSUMPTIONS, ModelAssumptions
from feedgym_baselines.calibration.profile import compute_profile
from feedgym_baselines.calibration.search import BATCH_SIZE, Parameters, fit_parameters
from feedgym_baselines.calibration.statistics import UNITS, compute_errors, compute_scaled_means
from feedgym_baselines.calibration.trials import Trial, TrialRunner
from feedgym_baselines.calibration.twin import SettingsByModel, Twin
from feedgym_baselines.evaluation.validation import check_policy
from feedgym_baselines.execution.executor import Executor
from feedgym_baselines.policies.adapters.conversion import label_policies

_MAX_POSTS_PER_DAY = 200  # above this, posting is fitted on a sample of the users
_MAX_TRIAL_EVENTS = 40_000  # above this, engagement is fitted on fewer days
_MIN_TRIAL_DAYS = 3
_MIN_INFORMATIVE_POSTS = 500
_OUTSIDE_SHARE_UNIT = 0.12


def calibrate(
    log: Log | FilePath,
    policy: Any,
    *,
    seed: int = 0,
    effort: float = 1.0,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    **settings: Any,
) -> Twin:
    """Fit settings so that runs under the logging policy match the summary statistics of `log`.

    Args:
        log: A `Log`, or its directory.
        policy: The ranker that the platform ran, as in `evaluate`.
        seed: The same seed gives the same twin, on any number of workers.
        effort: Scales the number of runs.
        workers: The number of local processes. The default is one per core.
        scheduler: The address of a Dask cluster to use instead.
        progress: Whether to show a progress bar.
        **settings: Known settings, such as `feed_size=30`, which are fixed rather than fitted.

    Returns:
        The calibrated model, its alternatives and its goodness of fit.
    """
    if not isinstance(seed, int) or not 0 <= seed < 2**31:
        raise ValueError(f"seed must be an int from 0 to 2**31 − 1, not {seed!r}")
    if not isinstance(effort, int | float) or not 0 < effort <= 100:
        raise ValueError(f"effort must be above 0 and at most 100, not {effort!r}")
    if not isinstance(log, Log | str | os.PathLike):
        raise ValueError(f"log must be a Log or its directory, not {type(log).__name__}")
    executor = Executor(workers, scheduler)
    ((label, policy),) = label_policies([policy]).items()
    log = log if isinstance(log, Log) else read_log(log)
    runner = TrialRunner(seed, executor)
    calibration = _Calibration(log, policy, FixedSettings(settings), effort, runner)
    run_count = calibration.count_planned_runs()
    with executor, tqdm(total=run_count, unit="run", disable=not progress) as runner.progress_bar:
        models = calibration.fit_engagement(calibration.fit_posting())
        return calibration.build_twin(calibration.rescale_rates(models), label)


class _Calibration:
    def __init__(
        self, log: Log, policy: Any, fixed: FixedSettings, effort: float, runner: TrialRunner
    ) -> None:
        self.log, self.policy, self.fixed, self.runner = log, policy, fixed, runner
        self.profile = profile = fixed.apply_to_profile(compute_profile(log))
        self.generations, self.steps = (max(1, round(default * effort)) for default in (4, 8))
        # Runs are noisy for a small log, and slow for a large one.
        self.steps *= 2 if profile.posts_per_day * profile.days < _MIN_INFORMATIVE_POSTS else 1
        seeds = 300_000 * effort / (profile.events_per_day * profile.days)
        self.seeds = round(min(max(seeds, 1), max(2, 12 * effort)))

        # Validate the policy and the settings on one model, before any simulation.
        assumptions = next(iter(MODEL_ASSUMPTIONS.values()))
        ranges = model_space.POSTING_RANGES | self._get_ranges(assumptions, True)
        start = fixed.apply_to_parameters({name: bounds.start for name, bounds in ranges.items()})
        example = fixed.build_scenario(model_space.build_settings(profile, assumptions, start))
        pools = check_policy(policy, example).scenario.pool_sizes
        self.uses_follows = bool(pools["followed_newest"] or pools["followed_popular"])

    def count_planned_runs(self) -> int:
        searches = (self.generations + self.steps) * BATCH_SIZE * (2 + len(MODEL_ASSUMPTIONS))
        return searches + 2 * self.seeds * len(MODEL_ASSUMPTIONS)

    def _get_ranges(self, assumptions: ModelAssumptions, uses_follows: bool) -> dict[str, Any]:
        ranges = model_space.get_engagement_ranges(self.profile, assumptions, uses_follows)
        return self.fixed.select_free(ranges)

    def fit_posting(self) -> Parameters:
        self.runner.progress_bar.set_description("Fitting posting")
        posts, authors = self.profile.posts_per_day, self.profile.author_count
        scale = min(1.0, _MAX_POSTS_PER_DAY / posts)
        sample = replace(self.profile, posts_per_day=posts * scale, author_count=authors * scale)
        targets = compute_scaled_means("posting", self.log.split_windows())
        # Posts per author, such that the mean post count gives the mean author count.
        units, name = UNITS["posting"], "posts_per_author"
        targets[list(units).index(name)] = math.log(posts * sample.days / authors) / units[name]
        measure = partial(_measure_errors, "posting", targets)

        def run_queries(queries: list[tuple[int, Parameters]]) -> list[Array]:
            points = [self.fixed.apply_to_parameters(values) for _, values in queries]
            models = [model_space.build_posting_settings(sample, values) for values in points]
            scenarios = [make_scenario(**model, feed_size=1) for model in models]
            return [errors for errors, _ in self.runner.run_trials("RC", scenarios, measure)]

        ranges, seed = self.fixed.select_free(model_space.POSTING_RANGES), self.runner.seed
        return fit_parameters([ranges], run_queries, 2 * self.generations, 2 * self.steps, seed)[0]

    def fit_engagement(self, posting: Parameters) -> SettingsByModel:
        self.runner.progress_bar.set_description("Fitting engagement")
        profile, assumptions = self.profile, list(MODEL_ASSUMPTIONS.values())
        max_days = max(round(_MAX_TRIAL_EVENTS / profile.events_per_day), _MIN_TRIAL_DAYS)
        days = min(max_days, profile.days)
        windows = self.log.split_windows(None if days == profile.days else days)
        targets = compute_scaled_means("engagement", windows)
        measure = partial(_measure_errors, "engagement", targets)

        def build_model(index: int, values: Parameters) -> dict[str, Any]:
            values = self.fixed.apply_to_parameters(posting | values)
            return model_space.build_settings(profile, assumptions[index], values)

        def run_queries(queries: list[tuple[int, Parameters]]) -> list[Array]:
            scenarios = [self.fixed.build_scenario(build_model(*query), days) for query in queries]
            results = self.runner.run_trials(self.policy, scenarios, measure)
            return [
                np.append(errors, (share - assumptions[index].outside_share) / _OUTSIDE_SHARE_UNIT)
                for (index, _), (errors, share) in zip(queries, results, strict=True)
            ]

        problems = [self._get_ranges(entry, self.uses_follows) for entry in assumptions]
        best = fit_parameters(problems, run_queries, self.generations, self.steps, self.runner.seed)
        return {name: build_model(i, best[i]) for i, name in enumerate(MODEL_ASSUMPTIONS)}

    def _run_full_trials(self, models: SettingsByModel, measure: Any) -> dict[str, list[Any]]:
        scenarios = [self.fixed.build_scenario(m, self.profile.days) for m in models.values()]
        repeated = [scenario for scenario in scenarios for _ in range(self.seeds)]
        results = iter(self.runner.run_trials(self.policy, repeated, measure))
        return {name: [next(results) for _ in range(self.seeds)] for name in models}

    def rescale_rates(self, models: SettingsByModel) -> SettingsByModel:
        self.runner.progress_bar.set_description("Rescaling rates")
        runs = self._run_full_trials(models, _measure_daily_rates)
        return {name: self._rescale_model(models[name], runs[name]) for name in models}

    def _rescale_model(self, model: dict[str, Any], runs: list[Any]) -> dict[str, Any]:
        """Scale the probabilities of posting and of each reaction to the log's daily rates."""
        targets = {"post": self.profile.posts_per_day, **self.profile.reactions}
        means = pd.DataFrame(runs).mean()
        scale = {kind: rate / means[kind] if means[kind] else 1.0 for kind, rate in targets.items()}
        rates = {kind: model[f"{kind}_rate"] * scale[kind] for kind in ("like", "comment", "share")}
        divisor = max(1.0, 1.001 * sum(rates.values()))
        rescaled = model | {
            **{f"{kind}_rate": rate / divisor for kind, rate in rates.items()},
            "dislike_rate": min(model["dislike_rate"] * scale["dislike"], 1.0),
            "outside_views": min(model["outside_views"] * scale["like"], 100.0),
            "post_probability": min(model["post_probability"] * scale["post"], 0.99),
        }
        return {k: float(f"{v:.4g}") if isinstance(v, float) else v for k, v in rescaled.items()}

    def build_twin(self, models: SettingsByModel, label: str) -> Twin:
        self.runner.progress_bar.set_description("Validating on held-out seeds")
        runs = self._run_full_trials(models, attrgetter("window"))
        tables = {name: pd.DataFrame(map(compute_summary_statistics, runs[name])) for name in runs}
        windows = self.log.split_windows()
        targets = compute_scaled_means("engagement", windows)
        kept = select_near_best({n: compute_errors("engagement", targets, runs[n]) for n in runs})
        return Twin(
            settings=self.fixed.build_scenario(models[kept[0]]).settings,
            alternatives=self.fixed.build_variants({name: models[name] for name in kept}),
            fit=compare_statistics(self.log.summarize_facts(), tables[kept[0]]),
            policy=label,
            log_summary=self.log.format_summary(),
            summary_statistics=pd.DataFrame({name: table.mean() for name, table in tables.items()}),
            windows={"log": windows, "twin": runs[kept[0]]},
        )


def _measure_errors(stage: str, targets: Array, trial: Trial) -> tuple[Array, float]:
    """Return the errors of `stage`, and the share of likes that came from outside the feed."""
    likes = trial.window.count_reactions("like")
    outside_share = trial.outside_likes / likes if likes else math.nan
    return compute_errors(stage, targets, [trial.window]), outside_share


def _measure_daily_rates(trial: Trial) -> dict[str, float]:
    window = trial.window
    counts = {"post": len(window.hours), **{kind: window.count_reactions(kind) for kind in KINDS}}
    return {kind: count / window.days for kind, count in counts.items()}
