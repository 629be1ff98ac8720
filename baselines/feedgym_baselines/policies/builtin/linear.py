"""The paper's linear ranker."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from feedgym.api.kernels import Scorer, inlined
from feedgym.api.simulation import HALF_SATURATIONS, Observation
from feedgym.api.utils import Array
from feedgym_baselines.policies.builtin.paper import NeighbourPolicy, compute_rank_threshold
from feedgym_baselines.policies.runtime.observation_blocks import get_feed_size
from feedgym_baselines.policies.runtime.observation_subset import get_feature_columns
from feedgym_baselines.validators import check_parameter

LR_WEIGHTS = ("recency", "followed", "affinity", "recent_affinity", "topic", "similar_followers")
_FEATURES = ("age", "followed", "affinity", "topic_similarity", "similar_followers")
_POOLS = ("followed_newest", "popular", "user_cf", "random")
_INPUTS = (*_FEATURES, *(f"rank_{pool}" for pool in _POOLS))
_AGE, _FOLLOWED, _AFFINITY, _TOPIC, _SIMILAR, _TIMELINE, _POPULAR, _USER_CF, _RANDOM = range(9)
# The counts that are observed as 0.5.
_HALF_AGE, _HALF_AFFINITY, _HALF_SIMILAR = (
    HALF_SATURATIONS[name] for name in ("age", "affinity", "similar_followers")
)
_TABLE_SIZE = 256  # a table lookup is several times faster than exp and log
_LOG1P = np.array([math.log(1.0 + count) for count in range(_TABLE_SIZE)])


@dataclass
class LR(NeighbourPolicy, pointwise=True, compiled=True):
    """Linear ranker: followed, popular and collaboratively filtered items, sorted by a weighted sum
    of recency, affinity to the creator and topic similarity.
    """

    recency: float = 0.28
    followed: float = 0.25
    affinity: float = 0.15
    recent_affinity: float = 0.08
    topic: float = 0.16
    similar_followers: float = 0.08
    recency_rounds: float = 10.0
    pools = _POOLS
    features = _FEATURES

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in LR_WEIGHTS:
            check_parameter(name, getattr(self, name))
        check_parameter("recency_rounds", self.recency_rounds, 1e-9)

    def _build_scorer(self, obs: Observation) -> Scorer:
        weights = [getattr(self, name) for name in (*LR_WEIGHTS, "recency_rounds")]
        decay = _tabulate_decay(self.recency_rounds)
        params = np.concatenate([decay, weights, [get_feed_size(obs)]])
        return Scorer(_score_linear, get_feature_columns(obs, _INPUTS), params, -math.inf)


def _score_linear(
    candidates: Array, indices: Array, params: Array, scores: Array, ranked: Array
) -> None:
    """`indices` holds the column index of each feature in _INPUTS."""
    decay, weights = params[:_TABLE_SIZE], params[_TABLE_SIZE:]
    recency, followed, affinity, recent_affinity, topic, similar_followers, rounds, k = weights
    for column in range(len(candidates)):
        scores[column] = -math.inf
    for index in range(_select_candidates(candidates, indices, k, ranked)):
        x = candidates[ranked[index]]
        age = _decode_count(x[indices[_AGE]], _HALF_AGE)
        log_affinity = _log1p(_decode_count(x[indices[_AFFINITY]], _HALF_AFFINITY))
        similar_count = _decode_count(x[indices[_SIMILAR]], _HALF_SIMILAR)
        scores[ranked[index]] = (
            recency * (decay[age] if age < _TABLE_SIZE else math.exp(-float(age) / rounds))
            + followed * x[indices[_FOLLOWED]]
            + affinity * log_affinity
            + recent_affinity * (0.5 * log_affinity)
            + topic * x[indices[_TOPIC]]
            + similar_followers * _log1p(similar_count)
        )


@inlined
def _select_candidates(candidates: Array, indices: Array, k: float, columns: Array) -> np.uint64:
    """Select the k newest followed items and the feeds of P and UCF. Return their count."""
    timeline, popular = indices[_TIMELINE], indices[_POPULAR]
    user_cf, random = indices[_USER_CF], indices[_RANDOM]
    count, cf_count, cutoff = np.uint64(0), 0, compute_rank_threshold(k)
    for column in range(len(candidates)):
        x, columns[count] = candidates[column], column
        count += np.uint64(max(x[timeline], x[popular], x[user_cf], x[random]) > cutoff)
        cf_count += x[user_cf] > cutoff
    if not cf_count:
        return count
    # UCF pads its feed from the random pool, to depth k - (its own items) + (duplicates of them).
    selected, depth, duplicates = columns[:count], -1.0, 0
    while depth != k - cf_count + duplicates:
        depth, duplicates = k - cf_count + duplicates, 0
        for column in selected:
            x = candidates[column]
            duplicates += (x[user_cf] > cutoff) & (x[random] > compute_rank_threshold(depth))
    count = np.uint64(0)
    for column in selected:
        x, columns[count] = candidates[column], column
        others = max(x[timeline], x[popular], x[user_cf])
        count += np.uint64((others > cutoff) | (x[random] > compute_rank_threshold(depth)))
    return count


@inlined
def _decode_count(squashed: float, half: float) -> np.uint64:
    """Return the integer that is observed as count / (count + half)."""
    count = np.float32(half) * squashed / max(np.float32(1) - squashed, np.float32(2**-25))
    return np.uint64(np.int64(count + np.float32(0.5)))


@inlined
def _log1p(count: int) -> float:
    return _LOG1P[count] if count < _TABLE_SIZE else math.log(1.0 + count)


@functools.lru_cache
def _tabulate_decay(rounds: float) -> Array:
    return np.array([math.exp(-age / rounds) for age in range(_TABLE_SIZE)])
