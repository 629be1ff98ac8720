"""The published ranking formulas of real platforms."""

import math
from dataclasses import dataclass

import numpy as np

from feedgym import PublicState, feature
from feedgym.api.kernels import count_valid_candidates, kernel, select_top_columns
from feedgym.api.simulation import Observation
from feedgym.api.utils import Array
from feedgym_baselines.policies.base import Policy
from feedgym_baselines.policies.runtime.feature_guard import get_feature_table
from feedgym_baselines.validators import check_parameter


class FrontPage(Policy):
    """One non-personalized ranking of all live items. The newer item wins a tie."""

    features: tuple[str, ...] = ()

    def score_items(self, state: PublicState, live: slice, hours: Array) -> Array:
        """Score the `live` items, whose ages are `hours`. Minus infinity excludes an item."""
        raise NotImplementedError

    def retrieve(self, state: PublicState) -> Array:
        ids, settings = state.live, state.settings
        if not len(ids):
            return ids
        live = slice(ids[0], ids[-1] + 1)
        hours = (state.round - state.created[live]) * (24 / settings.rounds_per_day)
        scores = self.score_items(state, live, hours)
        return ids[
            _select_top_items(scores, state.author[live], self.pool_size or settings.feed_size)
        ]

    def score(self, obs: Observation) -> Array:
        return feature(obs, "rank_own")


@dataclass
class HackerNews(FrontPage, pointwise=True):
    """Hacker News: one front page, on which an item's likes are discounted by its age.

    The score is likes^0.8 / (hours + 2)^gravity.
    """

    gravity: float = 1.8

    def __post_init__(self) -> None:
        check_parameter("gravity", self.gravity, 0, 50)

    def score_items(self, state: PublicState, live: slice, hours: Array) -> Array:
        return _score_hacker_news(state.likes[live], hours, float(self.gravity))


@dataclass
class Reddit(FrontPage, pointwise=True):
    """Reddit's "hot": one front page, on which ten times the net votes offset 12.5 hours of age.

    With s = likes − dislikes, the score is sign(s) log10(max(|s|, 1)) − age in seconds / 45,000.
    """

    def score_items(self, state: PublicState, live: slice, hours: Array) -> Array:
        votes = state.likes[live] - state.dislikes[live]
        return np.sign(votes) * np.log10(np.maximum(np.abs(votes), 1)) - hours * (3600 / 45_000)


@dataclass
class Mastodon(FrontPage, pointwise=True):
    """Mastodon 4.1: trending items, then the newest of the creators whom the reader follows.

    With n = likes + shares, an item trends if n is at least `threshold` and its score, (n − 1)² ×
    0.5^(hours / half_life), is at least 0.3. The newest of all pad a short feed. `half_life=1`
    gives Mastodon 4.2 and later (app/models/trends/statuses.rb).
    """

    half_life: float = 2.0
    threshold: int = 5
    pools = ("followed_newest", "newest")
    primary_pool = "own"

    def __post_init__(self) -> None:
        check_parameter("half_life", self.half_life, 1e-3)
        check_parameter("threshold", self.threshold, 1)

    def score_items(self, state: PublicState, live: slice, hours: Array) -> Array:
        interactions = state.likes[live] + state.shares[live]
        scores = (interactions - 1.0) ** 2 * np.exp2(-hours / self.half_life)
        return np.where((interactions >= self.threshold) & (scores >= 0.3), scores, -math.inf)

    def score(self, obs: Observation) -> Array:
        tiers = "rank_newest", "rank_followed_newest", "rank_own"
        features, ranks = get_feature_table(obs, tiers)
        return _score_tiers(features, obs["mask"], ranks)


_POINTS_TABLE = np.arange(1024) ** 0.8  # a table lookup is several times faster than a power


@kernel
def _score_hacker_news(likes: Array, hours: Array, gravity: float) -> Array:
    scores, age, divisor = np.empty(len(likes)), -1.0, 1.0
    for item in range(len(likes)):
        if hours[item] != age:  # the items of a round are contiguous
            age, divisor = hours[item], (hours[item] + 2) ** gravity
        points = (
            _POINTS_TABLE[likes[item]] if likes[item] < len(_POINTS_TABLE) else likes[item] ** 0.8
        )
        scores[item] = points / divisor
    return scores


@kernel
def _select_top_items(scores: Array, creators: Array, size: int) -> Array:
    """Return the top indices: enough that every creator has `size` items by other creators."""
    newest_first, length = scores[::-1].copy(), size + 6
    while True:
        indices = np.empty(length, np.uint64)
        found = select_top_columns(newest_first, np.empty(length), indices)
        top, max_per_creator = np.empty(found, np.int64), 0
        for rank in range(found):
            top[rank], item_count = len(scores) - 1 - np.int64(indices[rank]), 0
            for earlier in range(rank + 1):
                item_count += creators[top[earlier]] == creators[top[rank]]
            max_per_creator = max(max_per_creator, item_count)
        if found < length or length - max_per_creator >= size:
            return top
        length *= 2


@kernel
def _score_tiers(features: Array, mask: Array, ranks: Array) -> Array:
    """Rank each pool in its own order, above the pools that precede it in `ranks`."""
    scores = np.zeros(mask.shape)
    for row in range(len(mask)):
        for column in range(count_valid_candidates(mask[row])):
            for tier in range(len(ranks)):
                rank = features[row, column, ranks[tier]]
                if rank > 0:
                    scores[row, column] = tier + rank
    return scores
