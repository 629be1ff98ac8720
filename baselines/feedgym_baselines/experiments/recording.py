"""Records of an experiment's three run types: full launch, A/B test and replicate."""

from typing import Any

import numpy as np
import pandas as pd

from feedgym import Scenario
from feedgym.api.simulation import (
    CREATOR_METRICS,
    READER_METRICS,
    Simulation,
    get_user_totals,
    measure_creators,
    measure_readers,
    reseed_dynamics,
)
from feedgym.api.utils import Array
from feedgym_baselines.evaluation.run import Run
from feedgym_baselines.experiments.split import Split
from feedgym_baselines.policies.base import Policy

# The primary metrics of a creator-side A/B test. They are not among the platform's metrics.
PER_USER_METRICS = {
    "impressions_per_user": "Impressions that a user's contents got over the run.",
    "engagements_per_user": "Likes, comments and shares that a user's contents got in feeds.",
    "contents_per_user": "Contents that a user wrote.",
}
ARM_METRICS = {"reader": READER_METRICS, "creator": (*PER_USER_METRICS, *CREATOR_METRICS)}
TRAITS = ("group", "followers", "quality", "joined")
COHORT_COUNT = 4  # of users who join after day 0
REPLICATE_COUNT = 8  # per policy on one population, which gives 127 A/A comparisons per user


def record_launch(period_days: int, run: Run) -> dict[str, Any]:
    """Simulate one policy for all users."""
    periods, totals = run.simulate_periods(period_days), get_user_totals(run.simulation)
    metrics = run.compute_metrics() | _compute_user_means(totals, slice(None))
    segments = _measure_segments(run.simulation, totals)
    return {"metrics": metrics, "periods": periods, "segments": segments}


def record_ab_test(run: Run) -> dict[str, Any]:
    """Simulate a `Split`, and return the treatment arm's metrics minus the control arm's."""
    split, totals = run.policy, get_user_totals(run.simulate().simulation)
    assert isinstance(split, Split)
    measure_users = measure_readers if split.by == "reader" else measure_creators
    is_active = totals["feeds" if split.by == "reader" else "contents"] > 0
    arms = []
    for treated, arm in enumerate(("control", "treatment")):
        masks = split.sample_arm(bool(treated))
        rows = [measure_users(run.simulation, mask) for mask in masks if is_active[mask].any()]
        if not rows:
            raise ValueError(f"the {arm} arm is empty: on seed {run.seed} it has no {split.by}")
        user_means = _compute_user_means(totals, split.treated == treated)
        arms.append(pd.Series(pd.DataFrame(rows).mean().to_dict() | user_means))
    return {"differences": (arms[1] - arms[0])[list(ARM_METRICS[split.by])].to_dict()}


def start_replicate(population_seed: int, policy: Policy, scenario: Scenario, index: int) -> Run:
    """Start a run on the users of `population_seed`, with the dynamics and the policy reseeded."""
    policy_seed = np.random.SeedSequence([population_seed, index, *b"policy"]).generate_state(1)
    run = Run(policy, scenario, population_seed, int(policy_seed[0]))
    reseed_dynamics(run.simulation, index)
    return run


def record_replicate(run: Run) -> dict[str, Any]:
    """Simulate one policy for all users, and return each user's outcomes."""
    totals = get_user_totals(run.simulate().simulation)
    ids = [id_ if isinstance(id_, int) else str(id_) for id_ in run.simulation.network.ids.tolist()]
    return {"users": ids, **_compute_outcomes(totals, user_count=1)}


def _compute_user_means(totals: dict[str, Array], users: Any) -> dict[str, float]:
    return {
        name: float(totals[name.removesuffix("_per_user")][users].mean())
        for name in PER_USER_METRICS
    }


def _compute_outcomes(totals: dict[str, Array], user_count: Any) -> dict[str, Array]:
    """Return impressions per user, and relevance per feed, which is NaN without a feed."""
    with np.errstate(invalid="ignore"):
        relevance = totals["relevance"] / totals["feeds"]
        return {"impressions": totals["impressions"] / user_count, "relevance": relevance}


def _measure_segments(simulation: Simulation, totals: dict[str, Array]) -> list[dict[str, Any]]:
    """Segment users by pre-treatment traits, which no policy can affect."""
    network, days, rows = simulation.network, simulation.settings.days, []
    cohort_days = -(-(days - 1) // COHORT_COUNT) or 1
    starts = range(1, days, cohort_days)
    cohorts = [_format_days(day, min(day + cohort_days, days) - 1) for day in starts]
    segments = {
        "group": (totals["group"], list(map(str, network.group_labels.tolist()))),
        "followers": _assign_deciles(network.count_followers()),
        "quality": _assign_deciles(totals["quality"]),
        "joined": (-(-totals["joined"] // cohort_days), ["day 0", *cohorts]),
    }
    has_joined = totals["joined"] < days
    for trait, (indices, labels) in segments.items():
        sizes = np.bincount(indices[has_joined], has_joined[has_joined])
        sums = {
            name: np.bincount(indices[has_joined], totals[name][has_joined])
            for name in ("impressions", "relevance", "feeds")
        }
        outcomes = _compute_outcomes(sums, sizes)
        for index in np.flatnonzero(sizes).tolist():
            row = {"by": trait, "place": index, "segment": labels[index], "users": sizes[index]}
            rows.append(row | {name: values[index] for name, values in outcomes.items()})
    return rows


def _assign_deciles(values: Array) -> tuple[Array, list[str]]:
    """Return decile indices and labels, lowest first. Ties get the decile of their mean rank."""
    ranks = pd.Series(values).rank().to_numpy() - 0.5
    return (10 * ranks // len(values)).astype(int), [f"decile {n}" for n in range(1, 11)]


def _format_days(first: int, last: int) -> str:
    return f"days {first} to {last}" if last > first else f"day {first}"
