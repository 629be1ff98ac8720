"""The benchmark's tasks: presets that include their reward.

A task is immutable, because scores on it are published. To change one, add a new version.
"""

from typing import Any

from feedgym.config.microblog import MICROBLOG

# The default features, listed explicitly so that a task can extend them.
_FEATURES = tuple(
    """rank_newest rank_popular rank_followed_newest rank_followed_popular rank_user_cf rank_item_cf
    rank_random rank_interests rank_underexposed age popularity impressions followers
    engagement_rate exposure exposure_percentile recent_exposure group_exposure followed shared
    affinity topic_similarity similar_followers already_shown estimated_relevance""".split()  # noqa: SIM905
)
_ENGAGEMENT_SETTINGS = {
    "reward": {"engagement": 1.0},
    "attention": "position",
    "relevance_response": True,
}

TASK_PRESETS: dict[str, dict[str, Any]] = {
    "niche-v1": {
        **_ENGAGEMENT_SETTINGS,
        # Each user is interested in one of many topics. Other items have low relevance.
        "n_topics": 200,
        "n_interests": 1,
        "topic_bonus": 5.0,
        "relevance_bias": -5.0,
        "follow_bonus": 0.5,
        "pools": {"interests": 10},
        # To be retained, creators need high exposure and readers need items on their topic.
        "creator_churn": True,
        "dormancy_threshold": 0.6,
        "motivation_scale": 0.6,
        "comeback_probability": 0.01,
        "reader_churn": True,
        "good_feed": 0.2,
    },
    "bait-v1": {
        **_ENGAGEMENT_SETTINGS,
        "features": (*_FEATURES, "bait"),
        "relevance_bias": -3.0,
        "bait_share": 0.2,
        "plain_appeal": 0.4,
        "bait_harm": 0.08,
        "imitation_rate": 0.05,
        # Almost any feed satisfies, so only clickbait causes reader churn. Recovery is slow.
        "reader_churn": True,
        "good_feed": 0.02,
        "satisfaction_rate": 0.05,
        "min_presence": 0.1,
    },
    "newcomers-v1": {
        **_ENGAGEMENT_SETTINGS,
        "n_users": 1500,
        "newcomer_share": 0.8,
        "post_probability": 0.5,
        "comments_are_items": False,
        "relevance_bias": -4.0,
        "author_quality_sigma": 1.0,
        # A creator posts at the full rate, and churns permanently after about a week unexposed.
        "creator_churn": True,
        "exposure_memory": 3.0,
        "dormancy_threshold": 0.1,
        "motivation_scale": 0.01,
        "quit_probability": 1.0,
    },
    "fair-v1": {
        **MICROBLOG,
        "reward": {"engagement": 1.0, "weighted_creator_gini": -1.0},
        "features": (*_FEATURES, "weighted_exposure"),
    },
}
