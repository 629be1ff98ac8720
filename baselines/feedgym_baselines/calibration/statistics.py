"""The target statistics: what the search matches between a log and a simulated run."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd

from feedgym.api.data import SUMMARY_STATISTICS, Window, summarize_windows
from feedgym.api.utils import Array

# Excluded from the fit, so that they can validate the twin.
HELD_OUT_STATISTICS = ("creator_likes_gini", "top1_likes_share", "unliked_share")
# Their errors are ratios. The errors of the other statistics are differences.
RATIO_METRICS = ("posts_per_day", "posters", "likes_per_post", "comments_per_like", "reaction_age")
# For each stage of the fit, its statistics and their units: an error of one unit counts as 1.
UNITS = {
    "posting": {
        "posts_per_author": 0.04,
        "posting_gini": 0.012,
        "burstiness": 0.012,
        "weekly_return": 0.012,
        "single_post_share": 0.025,
    },
    "engagement": {
        "likes_per_post": 0.06,
        "post_likes_gini": 0.012,
        "reaction_age": 0.05,
        "author_effect": 0.02,
        "log_likes_sd": 0.03,
        "likes_activity_slope": 0.02,
    },
}


def compute_scaled_means(stage: str, windows: list[Window]) -> Array:
    """Return each statistic of `stage` in its unit, averaged over the windows that define it."""
    units = UNITS[stage]
    rows = [[_compute_statistic(name, w) / units[name] for name in units] for w in windows]
    return summarize_windows(windows, pd.DataFrame(rows, dtype=float))["mean"].to_numpy(copy=True)


def compute_errors(stage: str, targets: Array, windows: list[Window]) -> Array:
    """Return the scaled errors of the statistics whose `targets` are defined."""
    return (compute_scaled_means(stage, windows) - targets)[np.isfinite(targets)]


def _compute_statistic(name: str, window: Window) -> float:
    value = (SUMMARY_STATISTICS | _AUXILIARY_STATISTICS)[name](window)
    return math.log(max(value, 1e-3)) if name in (*RATIO_METRICS, "posts_per_author") else value


def _compute_author_mean(values: Array) -> float:
    return float(values.mean()) if len(values) else math.nan


def _compute_log_likes_sd(window: Window) -> float:
    return float(np.log1p(window.post_likes).std()) if len(window.hours) else math.nan


def _compute_likes_activity_slope(window: Window) -> float:
    """The slope of a post's ln(1 + likes) on the logarithm of its author's number of posts."""
    activity = np.log(window.author_post_counts[window.author_indices])
    if not len(activity) or np.ptp(activity) == 0:
        return math.nan
    return float(np.polyfit(activity, np.log1p(window.post_likes[window.authors >= 0]), 1)[0])


_AUXILIARY_STATISTICS: dict[str, Callable[[Window], float]] = {
    "posts_per_author": lambda window: _compute_author_mean(window.author_post_counts),
    "single_post_share": lambda window: _compute_author_mean(window.author_post_counts == 1),
    "log_likes_sd": _compute_log_likes_sd,
    "likes_activity_slope": _compute_likes_activity_slope,
}
