"""Hyperparameter search of the fairness baselines, over the whole Pareto frontier."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import qmc

from feedgym.api.utils import Array, format_unknown_name
from feedgym_baselines.policies.base import Policy
from feedgym_baselines.policies.builtin.fairness import ExposurePenalty, FairCo, FrankWolfe, Greedy

FAMILIES = ("Greedy", "FairCo", "FrankWolfe", "ExposurePenalty")
# For each cost, the features that measure exposure as that cost does.
EXPOSURE_FEATURES = {
    "creator_gini": ("exposure", "exposure_percentile"),
    "weighted_creator_gini": ("weighted_exposure",),
}
SEARCH_RADII = (0.15, 0.07)  # of the second and third sweeps, as fractions of each range
MAX_GREEDY_TRIALS = 12  # Greedy has one parameter
MAX_PARAMETER_COUNT = 6  # over all families
PoliciesByFamily = Mapping[str, Sequence[Policy]]


def tune_baselines(
    evaluate: Callable[[PoliciesByFamily], pd.DataFrame], gain: str, cost: str, trial_count: int
) -> dict[str, list[Policy]]:
    """Return the best of about `trial_count` policies. `evaluate` returns runs with a `family`.

    The first sweep is quasi-random over wide ranges; later ones perturb each family's envelope.
    """
    greedy_count = min(MAX_GREEDY_TRIALS, max(1, trial_count // len(FAMILIES)))
    size = max(1, (trial_count - greedy_count) // (len(FAMILIES) - 1) // (1 + len(SEARCH_RADII)))
    sampler = qmc.Halton(MAX_PARAMETER_COUNT, scramble=False)
    initial = sampler.random(max(greedy_count, size))
    points = {name: initial[: greedy_count if name == "Greedy" else size] for name in FAMILIES}
    trials: dict[str, tuple[Policy, Array]] = {}
    sweeps = []
    for radius in (*SEARCH_RADII, 0):
        new_policies: dict[str, list[Policy]] = {family: [] for family in points}
        for family in points:
            for point in points[family]:
                if (policy := build_baseline(family, point, cost)).name not in trials:
                    trials[policy.name] = policy, point
                    new_policies[family].append(policy)
        if any(new_policies.values()):
            sweeps.append(evaluate(new_policies))
        means = pd.concat(sweeps).groupby(["family", "policy"])[[gain, cost]].mean()
        points = {}
        for family in FAMILIES[1:]:
            envelope = compute_upper_envelope(means.loc[family], gain, cost)
            centres = [trials[name][1] for name in envelope.index]
            perturbations = radius * (2 * sampler.random(size) - 1)
            points[family] = np.clip(np.resize(centres, perturbations.shape) + perturbations, 0, 1)
    best = _select_best(means, gain, cost)
    return {family: [trials[name][0] for name in best.loc[family].index] for family in FAMILIES}


def build_baseline(family: str, point: Array, cost: str) -> Policy:
    """Map a point of the unit cube to a policy of `family`."""
    strength, order, keep, measure, shape, offset = point.tolist()
    if family == "Greedy":
        return Greedy(_interpolate_log(0.003, 3, strength) if strength else 0.0)
    options: Any = {
        "measure": EXPOSURE_FEATURES[cost][-1 if measure > 0.6 else 0],
        "keep": (0, 0, 0, 1, 2, 3)[int(5.99 * keep)],
        "order": round(float(np.clip(1.4 * order - 0.3, 0, 1)) ** 2, 2),  # 0 and 1 are frequent
    }
    if family == "FairCo":
        return FairCo(_interpolate_log(1e-5, 0.03, strength), **options)
    # Parameterized by the bonus's slope at mean exposure, so most trials are useful at any shape.
    slope = _interpolate_log(0.003, 5, strength)
    if family == "ExposurePenalty":
        width = _interpolate_log(0.05, 20, shape)
        return ExposurePenalty(_round_significant(slope * width), width, **options)
    if family == "FrankWolfe":
        power, offset = round(0.9 - 3.9 * shape, 2), _interpolate_log(0.01, 10, offset)
        strength = _round_significant(slope / (1 - power) / (1 + offset) ** (power - 2))
        return FrankWolfe(strength, power, offset, **options)
    raise ValueError(format_unknown_name("family", family, FAMILIES))


def _interpolate_log(low: float, high: float, fraction: float) -> float:
    return _round_significant(low * (high / low) ** fraction)


def _round_significant(value: float) -> float:
    return float(f"{value:.3g}")


def compute_upper_envelope(means: pd.DataFrame, gain: str, cost: str) -> pd.DataFrame:
    """Return the rows that maximize `gain − weight × cost` for some weight, by ascending cost."""
    weights = np.append(0, np.geomspace(1e-3, 1e3, 2000))
    returns = means[gain].to_numpy() - weights[:, None] * means[cost].to_numpy()
    return means.iloc[np.unique(returns.argmax(axis=1))].sort_values(cost)


def _select_best(means: pd.DataFrame, gain: str, cost: str) -> pd.DataFrame:
    """Return each family's upper envelope, and every Pareto-optimal policy."""
    means = means.sort_values(cost)
    non_dominated = means[means[gain] >= means[gain].cummax()]
    envelopes = [compute_upper_envelope(rows, gain, cost) for _, rows in means.groupby("family")]
    return means[means.index.isin(pd.concat([non_dominated, *envelopes]).index)]
