"""Twitter's ranked timeline, after the home-mixer of twitter/the-algorithm at ef4c5eb (2023)."""

from dataclasses import dataclass

import numpy as np

from feedgym.api.kernels import as_table, count_valid_candidates, kernel
from feedgym.api.simulation import Observation
from feedgym.api.utils import Array
from feedgym_baselines.policies.base import Policy
from feedgym_baselines.policies.runtime.feature_guard import get_feature_table
from feedgym_baselines.validators import check_parameter

_INTERACTIONS = ("like", "share", "comment", "dislike")
_FEATURES = (*(f"estimated_{name}" for name in _INTERACTIONS), "followed")
_EPSILON = 0.001  # negative weighted sums are mapped below it, and the others above


@dataclass
class Twitter(Policy):
    """Twitter's "For you" of 2023: items with high predicted replies, shares and likes and low
    predicted dislikes, favouring followed accounts and creator diversity.

    The score is a weighted sum of the interaction probabilities. A negative sum is mapped
    monotonically into [0, 0.001), and any other sum gets 0.001 added. Every score is then
    multiplied by `unfollowed` if the reader does not follow the creator, and by 0.75 × 0.5^n + 0.25
    if n of the same creator's candidates score higher.
    """

    like: float = 0.5
    share: float = 1.0
    comment: float = 13.5
    dislike: float = -74.0
    unfollowed: float = 0.75
    pools = ("followed_newest", "followed_popular", "newest", "popular", "interests")
    features = _FEATURES
    identities = True

    def __post_init__(self) -> None:
        for name in _INTERACTIONS:
            check_parameter(name, getattr(self, name))
        check_parameter("unfollowed", self.unfollowed, 0)

    def score(self, obs: Observation) -> Array:
        features, columns = get_feature_table(obs, _FEATURES)
        weights = np.array([self.like, self.share, self.comment, self.dislike], np.float64)
        return _score_timeline(
            features, columns, obs["creator_ids"], obs["mask"], weights, float(self.unfollowed)
        )


@kernel
def _score_timeline(
    features: Array, columns: Array, creators: Array, mask: Array, weights: Array, unfollowed: float
) -> Array:
    features, mask = as_table(features), as_table(mask)
    like, share, comment, dislike = weights
    total_weight = negative_weight = 0.0
    for weight in weights:
        total_weight += abs(weight)
        negative_weight += max(-weight, 0.0)
    scores, values = np.zeros(mask.shape), np.empty(mask.shape[1])
    if total_weight == 0:
        return scores
    negative_scale = _EPSILON / total_weight
    for row in range(len(mask)):
        count = count_valid_candidates(mask[row])
        for column in range(count):
            x = features[row, column]
            value = like * x[columns[0]] + share * x[columns[1]]
            value += comment * x[columns[2]] + dislike * x[columns[3]]
            value = (value + negative_weight) * negative_scale if value < 0 else value + _EPSILON
            values[column] = value if x[columns[4]] else value * unfollowed
        for column in range(count):
            value, creator, rank = values[column], creators[row, column], 0
            for other in range(count):
                precedes = (values[other] > value) | ((values[other] == value) & (other < column))
                rank += (creators[row, other] == creator) & precedes
            scores[row, column] = value * (0.75 * 0.5**rank + 0.25)
    return scores
