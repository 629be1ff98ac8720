"""The heuristic reference policy and the best myopic policy of each benchmark task.

They are frozen with their tasks, because every score depends on them. benchmarks/tune_references.py
tuned their parameters, with the same budget for each.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass

import numpy as np

from feedgym import feature
from feedgym.api.simulation import Observation
from feedgym.api.utils import Array
from feedgym_baselines.policies.base import Policy
from feedgym_baselines.policies.builtin.fairness import ExposureAware, ExposurePenalty
from feedgym_baselines.validators import check_parameter


@dataclass
class KeepCreators(ExposureAware, pointwise=True):
    """Estimated relevance, plus a bonus for creators whose recent exposure is below `target`."""

    target: float  # the recent exposure at which the bonus reaches 0; 1 is an equal share
    _: KW_ONLY
    measure: str = "recent_exposure"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_parameter("target", self.target, 1e-9)

    def compute_bonus(self, exposure: Array, obs: Observation) -> Array:
        return np.maximum(0, 1 - exposure / self.target)


@dataclass
class Tilted(Policy, pointwise=True):
    """Estimated relevance, multiplied by the exponential of a weighted sum of other features."""

    weights: Mapping[str, float]

    def __post_init__(self) -> None:
        for name, weight in self.weights.items():
            check_parameter(name, weight, -20, 20)
        self.features = ("estimated_relevance", *self.weights)

    def score(self, obs: Observation) -> Array:
        exponent = sum(weight * feature(obs, name) for name, weight in self.weights.items())
        return feature(obs, "estimated_relevance") * np.exp(exponent)


def _make_myopic(*weights: float, **others: float) -> Policy:
    names = "popularity engagement_rate age followed affinity topic_similarity already_shown"
    return Tilted(dict(zip(names.split(), weights, strict=True)) | others)


REFERENCES: dict[str, Policy] = {
    "niche-v1": KeepCreators(0.069, target=3.33, keep=1, order=0.51),
    "bait-v1": Tilted({"bait": -3.66}),
    "newcomers-v1": KeepCreators(0.151, target=3.57, keep=5, order=0.63),
    "fair-v1": ExposurePenalty(0.186, width=1.19, measure="weighted_exposure", keep=2, order=0.3),
}
MYOPIC_POLICIES: dict[str, Policy] = {
    "niche-v1": _make_myopic(0.45, 1.96, -0.57, 2.05, -1.08, 2.33, -1.1),
    "bait-v1": _make_myopic(0.21, 2.11, -0.65, 1.21, 0.02, 2.23, -2.13, bait=0.1),
    "newcomers-v1": _make_myopic(0.19, 0.21, -0.93, 0.39, -0.05, 2.76, -1.31),
    "fair-v1": _make_myopic(0.41, 1.51, -1.82, -0.07, 2.4, 0.27, -2.15),
}
