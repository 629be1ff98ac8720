"""Map a log's profile and the search parameters to settings.

Closed-form relations are solved here, so that each parameter mainly affects one statistic.
"""

import math
from typing import Any, NamedTuple

from feedgym import Settings
from feedgym.api.simulation import estimate_active_users
from feedgym_baselines.calibration.profile import LogProfile
from feedgym_baselines.calibration.search import ParameterRange, Parameters


class ModelAssumptions(NamedTuple):
    """The assumptions of a model about quantities that a log does not identify."""

    description: str
    outside_share: float  # of likes; a prior, from which the fit may deviate
    persistence: float  # the examination probability decays by this factor per position


MODEL_ASSUMPTIONS = {
    "mixed": ModelAssumptions("Half of the likes are from the feed; mild position bias.", 0.5, 0.8),
    "feed_top": ModelAssumptions("Likes are from top slots, so ranking noise matters.", 0.1, 0.55),
    "feed_whole": ModelAssumptions("Likes are from the feed, which is read to its end.", 0.1, 0.97),
    "outside_top": ModelAssumptions("External likes, by quality. Top slots are read.", 0.85, 0.55),
    "outside_whole": ModelAssumptions("External likes, by quality. All slots read.", 0.85, 0.97),
}

_TARGET_RELEVANCE = 0.06  # the mean; low enough that the sigmoid does not saturate
_MAX_RESPONSE_RATE = 0.5  # to a relevant item; below 1, so that rescaling can raise it
_MIN_FEEDS_PER_DAY = 100  # since the session count of a round is an integer
_MAX_DAILY_SESSIONS_PER_USER = 5
_SOFT_MAX_USERS, _MAX_FOLLOWS = 200_000, 2_000_000  # beyond these, setup dominates a run
_TOPIC_BONUS = 0.45  # on average, at the default settings
_DEFAULT_AGE_HOURS = 6.0
POSTING_RANGES = {
    "regulars_per_author": ParameterRange(0.05, 0.8, 8.0, "log"),
    "casual_post_share": ParameterRange(0.005, 0.15, 0.8),
    "writing_sigma": ParameterRange(0.0, 1.4, 2.8),
    "burst_sigma": ParameterRange(0.0, 1.1, 2.5, "sd"),
    "burst_days": ParameterRange(1.0, 3.0, 30.0, "log"),
}


def get_engagement_ranges(
    profile: LogProfile, assumptions: ModelAssumptions, uses_follows: bool
) -> dict[str, ParameterRange]:
    ranges = {
        "odds_scale": ParameterRange(0.2, 2.0, 20.0, "log"),
        "item_quality_sigma": ParameterRange(0.0, 0.5, 1.8, "sd"),
        "item_quality_tail": ParameterRange(0.0, 0.45, 0.9, "sd"),
        "author_quality_sigma": ParameterRange(0.0, 0.6, 2.0, "sd"),
        "quality_per_activity": ParameterRange(-0.6, 0.0, 0.6),
        "outside_share": ParameterRange(0.01, assumptions.outside_share, 0.97),
    }
    if not math.isnan(profile.reaction_age):
        ranges["half_life_over_age"] = ParameterRange(0.15, 1.2, 40.0, "log")
    if uses_follows and not profile.followers:
        ranges["followers_sigma"] = ParameterRange(0.0, 1.0, 3.0)
    return ranges


def build_posting_settings(
    profile: LogProfile, values: Parameters, feeds_per_day: float = 0.0
) -> dict[str, Any]:
    """Return the settings of the posting process, which is independent of the policy."""
    # Enough casual authors that few of them post twice.
    casual_posts = values["casual_post_share"] * profile.posts_per_day * profile.days
    casual_count = math.ceil(min(10 * casual_posts, max(3 * casual_posts, _SOFT_MAX_USERS)))
    regular_count = max(2, round(profile.author_count * values["regulars_per_author"]))
    author_count = casual_count + regular_count
    sessions = profile.posts_per_day + max(feeds_per_day, _MIN_FEEDS_PER_DAY)
    user_count = max(author_count, math.ceil(sessions / _MAX_DAILY_SESSIONS_PER_USER))
    activity = sessions / 24 / user_count
    schedule: dict[str, Any] = {"n_users": user_count, "activity": activity, "days": profile.days}
    if profile.hourly_activity:
        schedule["hourly_activity"] = profile.hourly_activity
    return {
        **schedule,
        "post_probability": profile.posts_per_day / _count_daily_sessions(schedule),
        "lurker_share": 1 - author_count / user_count,
        "writing_sigma": values["writing_sigma"],
        "casual_share": casual_count / author_count,
        "casual_post_share": values["casual_post_share"],
        "burst_sigma": max(round(values["burst_sigma"], 3), 0.001),
        "burst_days": round(values["burst_days"]),
        "topology": "heavy_tailed",
        "mean_followers": 0.0,
        "relevance_response": True,
        "several_reactions": True,
        "comments_are_items": False,
    }


def _count_daily_sessions(settings: dict[str, Any]) -> int:
    schedule = {n: settings[n] for n in ("n_users", "activity", "hourly_activity") if n in settings}
    return int(estimate_active_users(Settings(**schedule, days=1))[:24].sum())


def build_settings(
    profile: LogProfile, assumptions: ModelAssumptions, values: Parameters
) -> dict[str, Any]:
    feed_size, rates = profile.feed_size or 10, profile.reactions
    feed_rates = {
        "like_rate": rates["like"] * (1 - values["outside_share"]),
        "comment_rate": rates["comment"],
        "share_rate": rates["share"],
    }
    reactions = sum(feed_rates.values())
    persistence = assumptions.persistence ** (10 / max(feed_size, 10))
    examinations_per_feed = sum(persistence**slot for slot in range(feed_size))
    estimated_feeds = reactions / (examinations_per_feed * _TARGET_RELEVANCE * _MAX_RESPONSE_RATE)
    settings = build_posting_settings(profile, values, profile.feeds_per_day or estimated_feeds)
    sessions = _count_daily_sessions(settings)
    examinations = (sessions - profile.posts_per_day) * examinations_per_feed
    response = min(reactions / (examinations * _TARGET_RELEVANCE), _MAX_RESPONSE_RATE)
    odds = values["odds_scale"] * reactions / (examinations * response)  # the mean for a new item

    age = _DEFAULT_AGE_HOURS if math.isnan(profile.reaction_age) else max(profile.reaction_age, 0.5)
    half_life_ratio = values.get("half_life_over_age", 3.0)
    window = round(min(max(72, 8 * age), 720))
    live_posts = profile.posts_per_day * window / 24
    # Date-only likes have no age, so assume that of the other reactions.
    outside_age = age * (math.sqrt(half_life_ratio / 3) if profile.likes_are_timed else 1)
    return {
        **settings,
        **_build_network_settings(profile, values, settings["n_users"], live_posts),
        **{name: value for name, value in values.items() if "quality" in name},
        **{name: response * rate / reactions for name, rate in feed_rates.items()},
        "dislike_rate": min(rates["dislike"] / (examinations * (1 - _TARGET_RELEVANCE)), 1.0),
        "relevance_bias": math.log(odds / _compute_mean_quality_odds(values)) - _TOPIC_BONUS,
        "half_life_hours": age * half_life_ratio,
        "outside_views": min(rates["like"] * values["outside_share"] / (sessions * odds), 100.0),
        "outside_age_hours": outside_age,
        "window": window,
        "feed_size": feed_size,
        "attention": "position",
        "position_curve": "geometric",
        "persistence": persistence,
    }


def _compute_mean_quality_odds(values: Parameters) -> float:
    variance = values["item_quality_sigma"] ** 2 + values["author_quality_sigma"] ** 2
    tail = values["item_quality_tail"]
    # An exponential term of scale t has mean odds e^−t / (1 − t). Near t = 1, clipping bounds them.
    return math.exp(variance / 2 - tail) / (1 - min(tail, 0.75))


def _build_network_settings(
    profile: LogProfile, values: Parameters, user_count: int, live_posts: float
) -> dict[str, float]:
    if profile.followers:
        mean, sigma = profile.followers
    elif "followers_sigma" in values:  # enough follows to fill a timeline
        mean, sigma = max(20.0, 10 * user_count / live_posts), values["followers_sigma"]
    else:
        return {}
    return {"mean_followers": min(mean, _MAX_FOLLOWS / user_count), "followers_sigma": sigma}
