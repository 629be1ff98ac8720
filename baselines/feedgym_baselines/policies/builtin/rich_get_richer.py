"""The recommender of the popularity feedback loop."""

from dataclasses import dataclass

import numpy as np

from feedgym import RETRIEVAL, feature, unsquash
from feedgym.api.simulation import Observation, Retrieval
from feedgym.api.utils import Array
from feedgym_baselines.policies.plackett_luce import PlackettLuce, count_drawable
from feedgym_baselines.policies.runtime.observation_blocks import get_feed_size
from feedgym_baselines.validators import check_parameter

# At this exponent a relative lead of 1e-6 is already decisive. Far above it, rounding would
# eliminate the noise that breaks ties.
_MAX_ALPHA = 1e9


@dataclass
class RichGetRicher(PlackettLuce, pointwise=True):
    """Samples items at random, favouring those with the most impressions.

    Each slot is sampled by P(i) = (1 − ε) (c_i + 1)^α / Σ_j (c_j + 1)^α + ε / N. The sum and N are
    over the items not yet in the feed, so ε is the probability of a uniform sample. c is an item's
    exposure in PopularityLoop-v0, and a candidate's impression count in FeedVisibility-v0.
    """

    alpha: float = 1.5
    epsilon: float = 0.1
    features = ("impressions",)

    def __post_init__(self) -> None:
        check_parameter("alpha", self.alpha, 0)
        check_parameter("epsilon", self.epsilon, 0, 1)

    def logits(self, obs: Observation) -> Array:
        """Return log((c + 1)^α), because the power itself may overflow."""
        return min(self.alpha, _MAX_ALPHA) * np.log1p(np.rint(_get_counts(obs)))

    def score(self, obs: Observation) -> Array:
        """Fill each slot from a popularity-weighted order or, with probability ε, a uniform one."""
        popular = super().score(obs)
        eligible, rows, k = popular > -np.inf, np.arange(len(popular)), get_feed_size(obs)
        keys = np.stack([popular, popular])
        keys[1, eligible] = self.random.random(np.count_nonzero(eligible))
        is_uniform = (self.random.random((k, len(rows))) < self.epsilon).astype(np.intp)
        scores = np.zeros(popular.shape)
        for slot in range(k):
            columns = keys[is_uniform[slot], rows].argmax(axis=1)
            # An exhausted row selects column 0 again; the maximum preserves that column's score.
            scores[rows, columns] = np.maximum(scores[rows, columns], k - slot)
            keys[:, rows, columns] = -np.inf
        return scores

    def _compute_slot_log_probabilities(self, ranked: Array) -> Array:
        popular = np.log1p(-self.epsilon) + super()._compute_slot_log_probabilities(ranked)
        return np.logaddexp(popular, np.log(self.epsilon / count_drawable(ranked)))

    def __call__(self, obs: Observation) -> Array:
        if "mask" in obs:
            return super().__call__(obs)
        return super().__call__(_convert_loop_obs(obs))[..., 0, :]

    def feed_log_probabilities(self, obs: Observation, action: Array) -> Array:
        if "mask" in obs:
            return super().feed_log_probabilities(obs, action)
        row = np.expand_dims(action, -2)
        return super().feed_log_probabilities(_convert_loop_obs(obs), row)[..., 0]


def _get_counts(obs: Observation) -> Array:
    if "log_exposure" in obs:
        return np.exp(obs["log_exposure"])
    return unsquash(feature(obs, "impressions"), "impressions")


def _convert_loop_obs(loop_obs: Observation) -> Observation:
    """Convert a PopularityLoop-v0 observation to one reader whose candidates are all items."""
    row = loop_obs["log_exposure"][..., None, :]
    retrieval = np.zeros((*row.shape[:-2], len(RETRIEVAL)), np.int64)
    retrieval[..., Retrieval.newest] = row.shape[-1]
    retrieval[..., Retrieval.feed_size] = loop_obs["feed_size"][..., 0]
    return {
        "log_exposure": row,
        "mask": np.ones(row.shape, np.bool_),
        "features": np.zeros((*row.shape, 0), np.float32),
        "columns": np.zeros((*row.shape[:-2], 0), np.int64),
        "retrieval": retrieval,
    }
