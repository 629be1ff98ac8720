"""Named presets of settings and reward weights. Each lists only its non-default values."""

from typing import Any

from feedgym.config.microblog import MICROBLOG
from feedgym.config.tasks import TASK_PRESETS

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {},
    "published": {"window": 36, "count_comments": True},
    "realistic": {
        "attention": "position",
        "skip_probability": 0.1,
        "relevance_response": True,
        "creator_churn": True,
        "reader_churn": True,
        "share_probability": 0.25,
        "follow_probability": 0.2,
        "unfollow_probability": 0.3,
        "communities": 5,
        "homophily": 0.8,
        "home_topic_weight": 6.0,
    },
    "microblog": MICROBLOG,
    **TASK_PRESETS,
}

DESCRIPTIONS = {
    "paper": "The settings stated in the paper. Interactions are random, independent of relevance.",
    "published": "`paper` with the two changes that we infer produced the published results.",
    "realistic": "Users respond to relevance, follow, share, and churn if they are poorly served.",
    "microblog": "As on Twitter: heavy-tailed followers, many lurkers, and relevance that decays.",
    "niche-v1": "Creators of niche topics churn without exposure, and then so do their readers.",
    "bait-v1": "Clickbait raises engagement but lowers satisfaction; supply follows exposure.",
    "newcomers-v1": "Creators of unknown quality keep joining, and churn without exposure.",
    "fair-v1": "`microblog`, with a reward of engagement minus the Gini of creator exposure.",
}
