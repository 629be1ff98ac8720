"""The preset `microblog`. Do not change it: a task and trained rankers depend on it."""

from typing import Any

MICROBLOG: dict[str, Any] = {
    "reward": {"engagement": 1.0},
    "warm_up_days": 14,
    # Population and network
    "topology": "heavy_tailed",
    "mean_followers": 30.0,
    "followers_sigma": 3.0,
    "newcomer_share": 0.1,
    "lifetime_days": 600.0,
    # Activity
    "activity": 0.08,
    "activity_sigma": 1.0,
    "post_probability": 0.12,
    "writing_sigma": 1.7,
    "lurker_share": 0.25,
    "burst_sigma": 1.2,
    # Relevance
    "relevance_bias": -3.7,
    "topic_bonus": 1.0,
    "follow_bonus": 0.7,
    "author_quality_sigma": 0.8,
    "author_quality_tail": 0.5,
    "item_quality_tail": 0.6,
    "quality_per_activity": 0.5,
    "quality_per_followers": 0.3,
    "taste_dimensions": 3,
    "taste_bonus": 2.5,
    "half_life_hours": 24.0,
    "repeat_factor": 0.8,
    # Interactions
    "attention": "position",
    "relevance_response": True,
    "comments_are_items": False,
    "several_reactions": True,
    "like_rate": 0.6,
    "comment_rate": 0.07,
    "share_rate": 0.15,
    "reaction_sigma": 0.3,
    "follow_probability": 0.01,
    "unfollow_probability": 0.3,
    "outside_views": 1.5,
    "outside_age_hours": 4.0,
    # Retrieval. Likes are dense here, so collaborative filtering needs fewer co-like pairs.
    "window": 48,
    "recent_likers": 8,
}
