"""The quantities that are estimated directly from a log, without simulation."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd

from feedgym import Log
from feedgym.api import data
from feedgym.metrics import gini

_MIN_COUNTS = {"days": 7, "posts": 200, "posters": 20, "likes": 100}
_MIN_POSTS_PER_DAY = 0.5
_MAX_EVENTS_PER_DAY = 300_000
_MIN_HOURLY_ACTIVITY_POSTS = 1000


@dataclass(frozen=True)
class LogProfile:
    """Means over the log's windows."""

    days: int  # of a window
    posts_per_day: float
    author_count: float  # in a window
    reactions: dict[str, float]  # per day, by kind
    reaction_age: float  # NaN if no reaction has a time of day
    likes_are_timed: bool
    hourly_activity: tuple[float, ...] | None
    followers: tuple[float, float] | None  # per author: the mean, and the sd of the logarithm
    feed_size: int | None
    feeds_per_day: float | None

    @property
    def events_per_day(self) -> float:
        return self.posts_per_day + sum(self.reactions.values())


def compute_profile(log: Log) -> LogProfile:
    windows = log.split_windows()
    means = data.summarize_windows(windows)["mean"]
    counts = pd.DataFrame([{kind: w.count_reactions(kind) for kind in data.KINDS} for w in windows])
    totals = {
        "days": sum(window.days for window in windows),
        "posts": sum(len(window.hours) for window in windows),
        "posters": log.posts["author"].nunique(),
        "likes": counts["like"].sum(),
    }
    posts_per_day = float(means["posts_per_day"])
    _validate_size(totals, posts_per_day)
    # Use means over windows, since one high-activity window would dominate the totals.
    likes = posts_per_day * means["likes_per_post"]
    ratios = counts.div(counts["like"].replace(0, np.nan), axis=0)
    per_like = data.summarize_windows(windows, ratios)
    feed_size = feeds_per_day = None
    if log.impressions is not None and len(log.impressions):
        slots = log.impressions["slot"]
        feed_size = min(int(slots.max()), 100)
        feeds_per_day = max((slots == slots.min()).sum(), 1) / len(log.posts) * posts_per_day
    profile = LogProfile(
        days=round(totals["days"] / len(windows)),
        posts_per_day=posts_per_day,
        author_count=means["posters"],
        reactions={kind: likes * per_like["mean"][kind] for kind in data.KINDS},
        reaction_age=means["reaction_age"],
        likes_are_timed=not log.reactions["date_only"][log.reactions["kind"] == "like"].all(),
        hourly_activity=_estimate_hourly_activity(windows),
        followers=_fit_follower_distribution(log),
        feed_size=feed_size,
        feeds_per_day=feeds_per_day,
    )
    if profile.events_per_day > _MAX_EVENTS_PER_DAY:
        raise ValueError(
            f"log has {profile.events_per_day:,.0f} posts and reactions per day; calibrate "
            f"supports at most {_MAX_EVENTS_PER_DAY:,}. Select a community or sample authors"
        )
    if data.is_midnight(data.parse_utc_times(log.posts)).all():
        raise ValueError("the log's posts have dates but no time of day, which calibrate requires")
    return profile


def _validate_size(counts: dict[str, int], posts_per_day: float) -> None:
    deficits = [f"{counts[name]:,} {name}" for name in counts if counts[name] < _MIN_COUNTS[name]]
    if deficits:
        minima = ", ".join(f"{count} {name}" for name, count in _MIN_COUNTS.items())
        raise ValueError(f"log has {' and '.join(deficits)}; calibrate requires at least {minima}")
    if posts_per_day < _MIN_POSTS_PER_DAY:
        raise ValueError(
            f"log has posts_per_day={posts_per_day:.2f}; calibrate requires at least "
            f"{_MIN_POSTS_PER_DAY}. Select a date range with Log.between(start, end)"
        )


def _estimate_hourly_activity(windows: list[data.Window]) -> tuple[float, ...] | None:
    hours = np.concatenate([window.hours for window in windows]).astype(int) % 24
    if len(hours) < _MIN_HOURLY_ACTIVITY_POSTS:
        return None
    return tuple((np.bincount(hours, minlength=24) * 24 / len(hours)).round(2).tolist())


def count_author_followers(log: Log) -> pd.Series:
    assert log.follows is not None
    followers = log.follows.drop_duplicates()["followed"].astype(object).value_counts()
    authors = np.asarray(log.posts["author"].dropna().unique(), object)
    return followers.reindex(authors, fill_value=0)


def _fit_follower_distribution(log: Log) -> tuple[float, float] | None:
    if log.follows is None or not (followers := count_author_followers(log)).any():
        return None
    # A lognormal's Gini is 2Φ(σ / √2) − 1.
    return followers.mean(), math.sqrt(2) * NormalDist().inv_cdf((1 + gini(followers)) / 2)
