"""The paper's recommenders, except the linear ranker, and a random feed.

Candidate generation has already searched all live items, so these only order the pools. A rank
feature is 1 / rank, and 0 for a candidate that is not in the pool.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from feedgym.api.kernels import Scorer, inlined
from feedgym.api.simulation import Observation, get_rank_feature
from feedgym.api.utils import Array
from feedgym_baselines.policies.compiled import CompiledPolicy
from feedgym_baselines.policies.runtime.observation_blocks import get_feed_size
from feedgym_baselines.policies.runtime.observation_subset import get_feature_columns
from feedgym_baselines.validators import check_parameter


class PaperPolicy(CompiledPolicy):
    """Serves the first of `_ranked_pools` up to a quota, and then the last."""

    features: tuple[str, ...] = ()
    _ranked_pools: ClassVar[tuple[str, ...]]  # the default `pools`, which a user may change

    def _get_min_pool_size(self, pool: str, feed_size: int) -> int:
        return feed_size

    def _compute_quota(self, feed_size: int) -> int:
        return feed_size if len(self._ranked_pools) > 1 else 0

    def _build_scorer(self, obs: Observation) -> Scorer:
        ranks = map(get_rank_feature, (self._ranked_pools[0], self._ranked_pools[-1]))
        quota = self._compute_quota(get_feed_size(obs))
        return Scorer(_score_pools, get_feature_columns(obs, ranks), [quota], np.float32(0))


@dataclass
class RC(PaperPolicy, pointwise=True, compiled=True):
    """Reverse chronological: the newest items, the same for everyone."""

    pools = _ranked_pools = ("newest",)


@dataclass
class P(PaperPolicy, pointwise=True, compiled=True):
    """Popularity: the most popular items, the same for everyone."""

    pools = _ranked_pools = ("popular",)


@dataclass
class Random(PaperPolicy, pointwise=True, compiled=True):
    """Live items, sampled uniformly at random."""

    pools = _ranked_pools = ("random",)


@dataclass
class F(PaperPolicy, pointwise=True, compiled=True):
    """Followers: the newest items of the creators whom the reader follows, then the newest of all.

    The followed creators get up to `follower_share` of the feed.
    """

    follower_share: float = 0.6
    pools = _ranked_pools = ("followed_newest", "newest")

    def __post_init__(self) -> None:
        check_parameter("follower_share", self.follower_share, 0, 1)

    def _compute_quota(self, feed_size: int) -> int:
        return int(self.follower_share * feed_size + 0.5 + 1e-9)  # round half up

    def _get_min_pool_size(self, pool: str, feed_size: int) -> int:
        return self._compute_quota(feed_size) if pool.startswith("followed") else feed_size


@dataclass
class FP(F, pointwise=True, compiled=True):
    """Followers and popularity: the most popular items of the creators whom the reader follows,
    then the most popular of all.
    """

    pools = _ranked_pools = ("followed_popular", "popular")


@dataclass
class ICF(PaperPolicy, pointwise=True, compiled=True):
    """Item-based collaborative filtering: items that were liked together with those that the
    reader liked, padded with random items.
    """

    pools = _ranked_pools = ("item_cf", "random")
    primary_pool = "item_cf"


@dataclass
class NeighbourPolicy(PaperPolicy):
    """Similar users are found during retrieval, so `neighbours` is an environment setting (default
    50). If it is given here, `evaluate` applies it, and an environment with another value is
    rejected.
    """

    neighbours: int | None = None

    def __post_init__(self) -> None:
        if self.neighbours is not None:
            check_parameter("neighbours", self.neighbours, 1)

    @property
    def settings(self) -> dict[str, Any]:
        return {} if self.neighbours is None else {"neighbours": self.neighbours}


@dataclass
class UCF(NeighbourPolicy, pointwise=True, compiled=True):
    """User-based collaborative filtering: what similar users liked, padded with random items."""

    pools = _ranked_pools = ("user_cf", "random")
    primary_pool = "user_cf"


def _score_pools(features: Array, columns: Array, params: Array, scores: Array, _: Array) -> None:
    first, second, threshold = columns[0], columns[1], compute_rank_threshold(params[0])
    for column in range(len(features)):
        rank, fallback = features[column, first], features[column, second]
        score = max(fallback, np.float32(1) + rank if rank > threshold else np.float32(0))
        scores[column] = score if max(rank, fallback) > 0 else -np.inf


@inlined
def compute_rank_threshold(count: float) -> np.float32:
    """Return the value that the rank features of a pool's top `count` items exceed."""
    return np.float32(1 / (count + 0.5))
