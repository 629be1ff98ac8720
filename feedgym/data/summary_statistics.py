"""The summary statistics ("facts") of a real or simulated log. The manual defines them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from feedgym.metrics import gini
from feedgym.utils.array_types import Array

KINDS = ("like", "comment", "share", "dislike")
WINDOW_DAYS = 60
_HOURS_PER_WEEK = 7 * 24
_MIN_BURSTINESS_POSTS = 10


@dataclass(frozen=True, eq=False)
class Window:
    """The posts created in a time window, and the reactions to them within that window."""

    start: Any  # a midnight, UTC
    days: int
    authors: Array  # for each post, an integer code; -1 if unknown
    hours: Array  # for each post, since the start
    reaction_posts: Array  # for each reaction, the post's index in `authors` and `hours`
    kinds: Array  # for each reaction, an index into KINDS
    ages: Array  # for each reaction, hours since the post; NaN if it has only a date

    def count_reactions(self, kind: str) -> int:
        return int(np.count_nonzero(self.kinds == KINDS.index(kind)))

    @cached_property
    def post_likes(self) -> Array:
        liked_posts = self.reaction_posts[self.kinds == KINDS.index("like")]
        return np.bincount(liked_posts, minlength=len(self.hours))

    @cached_property
    def author_indices(self) -> Array:
        """The author of each post that has one, as a 0-based index within the window."""
        return np.unique(self.authors[self.authors >= 0], return_inverse=True)[1]

    @cached_property
    def author_post_counts(self) -> Array:
        return np.bincount(self.author_indices)

    @cached_property
    def author_likes(self) -> Array:
        return np.bincount(self.author_indices, self.post_likes[self.authors >= 0])

    @cached_property
    def timed_ages(self) -> Array:
        return self.ages[~np.isnan(self.ages)]


def _divide(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.nan


def _compute_mean(values: Array) -> float:
    return _divide(values.sum(), len(values))


def _compute_gini(counts: Array) -> float:
    return gini(counts) if counts.any() else math.nan


def _compute_top1_likes_share(window: Window) -> float:
    likes = np.sort(window.post_likes)[::-1]
    return _divide(likes[: math.ceil(len(likes) / 100)].sum(), likes.sum())


def _compute_reaction_age(window: Window) -> float:
    return float(np.median(window.timed_ages)) if len(window.timed_ages) else math.nan


def _compute_burstiness(window: Window) -> float:
    is_frequent = window.author_post_counts[window.author_indices] >= _MIN_BURSTINESS_POSTS
    authors = window.author_indices[is_frequent]
    hours = window.hours[window.authors >= 0][is_frequent]
    order = np.lexsort((hours, authors))
    is_same_author = np.diff(authors[order]) == 0
    intervals, authors = np.diff(hours[order])[is_same_author], authors[order][1:][is_same_author]
    _, groups, counts = np.unique(authors, return_inverse=True, return_counts=True)
    means = np.bincount(groups, intervals) / counts
    sds = np.sqrt(np.bincount(groups, (intervals - means[groups]) ** 2) / counts)
    is_valid = means > 0
    return _compute_mean((sds - means)[is_valid] / (sds + means)[is_valid])


def _compute_weekly_return(window: Window) -> float:
    weeks = (window.hours[window.authors >= 0] // _HOURS_PER_WEEK).astype(int)
    has_posted = np.zeros((window.days // 7 + 1, len(window.author_post_counts)), bool)
    has_posted[weeks, window.author_indices] = True
    full_weeks = has_posted[:-1]
    active, retained = full_weeks[:-1].sum(axis=1), (full_weeks[:-1] & full_weeks[1:]).sum(axis=1)
    return _compute_mean(retained[active > 0] / active[active > 0])


def _compute_author_effect(window: Window) -> float:
    """ICC(1), from a one-way analysis of variance with groups of unequal size."""
    values, sizes = np.log1p(window.post_likes[window.authors >= 0]), window.author_post_counts
    post_count, author_count = len(values), len(sizes)
    if author_count < 2 or post_count == author_count or np.ptp(values) == 0:
        return math.nan
    means = np.bincount(window.author_indices, values) / sizes
    between = sizes @ (means - values.mean()) ** 2 / (author_count - 1)
    within = np.sum((values - means[window.author_indices]) ** 2) / (post_count - author_count)
    group_size = (post_count - sizes @ sizes / post_count) / (author_count - 1)
    return _divide(between - within, between + (group_size - 1) * within)


# Each function returns NaN where its statistic is undefined.
SUMMARY_STATISTICS: dict[str, Callable[[Window], float]] = {
    "posts_per_day": lambda w: len(w.hours) / w.days,
    "posters": lambda w: len(w.author_post_counts),
    "likes_per_post": lambda w: _compute_mean(w.post_likes),
    "comments_per_like": lambda w: _divide(w.count_reactions("comment"), w.count_reactions("like")),
    "posting_gini": lambda w: _compute_gini(w.author_post_counts),
    "post_likes_gini": lambda w: _compute_gini(w.post_likes),
    "creator_likes_gini": lambda w: _compute_gini(w.author_likes),
    "unliked_share": lambda w: _compute_mean(w.post_likes == 0),
    "top1_likes_share": _compute_top1_likes_share,
    "reaction_age": _compute_reaction_age,
    "burstiness": _compute_burstiness,
    "weekly_return": _compute_weekly_return,
    "author_effect": _compute_author_effect,
}


def compute_summary_statistics(window: Window) -> dict[str, float]:
    return {name: compute(window) for name, compute in SUMMARY_STATISTICS.items()}
