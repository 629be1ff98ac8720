"""The names and descriptions of all candidate generators (pools), features and metrics."""

# ruff: noqa: F401  (engine modules are imported for their declarations, and names to re-export)
from feedgym.config import presets
from feedgym.config.settings import MECHANISM_ORDER, Settings
from feedgym.engine.features import candidate, context, interactions
from feedgym.engine.features.context import (
    PLATFORM_FEATURES,
    READER_FEATURES,
    PlatformFeature,
    ReaderFeature,
)
from feedgym.engine.metrics import builtin, reinforcement
from feedgym.engine.retrieval import collaborative, generators
from feedgym.engine.state import registry as declared
from feedgym.engine.state.constants import ENGAGEMENTS, Act, make_column_enum
from feedgym.engine.state.mechanism import check_all_ordered
from feedgym.utils.errors import format_unknown_name

check_all_ordered(MECHANISM_ORDER)


def get_rank_feature(pool: str) -> str:
    """Return the name of the feature that holds a candidate's reciprocal rank in `pool`."""
    return f"rank_{pool}"


def get_ranked_pool(feature: str) -> str | None:
    """Return the pool of a rank feature, or None for any other feature."""
    return feature.removeprefix("rank_") if feature.startswith("rank_") else None


# Stored models and datasets depend on these two lists and their order, so they never change.
POOLS = (
    "newest",
    "popular",
    "followed_newest",
    "followed_popular",
    "user_cf",
    "item_cf",
    "random",
    "interests",
    "underexposed",
)
FEATURES = (
    *map(get_rank_feature, POOLS),
    "age",
    "popularity",
    "impressions",
    "followers",
    "engagement_rate",
    "exposure",
    "exposure_percentile",
    "recent_exposure",
    "group_exposure",
    "followed",
    "shared",
    "affinity",
    "topic_similarity",
    "similar_followers",
    "already_shown",
    "estimated_relevance",
)
_OPTIONAL_FEATURES = """age_hours weighted_exposure contents_created likes dislikes comments shares
    estimated_like estimated_comment estimated_share estimated_dislike bait tenure"""
ALL_FEATURES = tuple(dict.fromkeys([*FEATURES, *_OPTIONAL_FEATURES.split(), *declared.FEATURES]))
POOL_RELATIVE_SIZES = {name: declared.GENERATORS[name].relative_size for name in POOLS}
RETRIEVAL = (*POOLS, "feed_size", "neighbours")
Retrieval = make_column_enum("Retrieval", RETRIEVAL)

_FIRST_METRICS = """content_gini creator_gini content_coverage creator_coverage
    round_content_coverage round_creator_coverage reinforcement reinforcement_defined top10_share
    long_tail relevance engagement weighted_creator_gini merit_gap group_parity topic_diversity
    active_creators active_readers"""  # in the order of tables of results
METRICS = tuple(dict.fromkeys([*_FIRST_METRICS.split(), *declared.METRICS]))

# A value x is observed as x / (x + half_saturation).
_SATURATIONS = {name: each.half_saturation for name, each in declared.FEATURES.items()}
HALF_SATURATIONS = {name: float(value) for name, value in _SATURATIONS.items() if value}
HALF_SATURATIONS |= context.HALF_SATURATIONS


def describe(name: str) -> str:
    """Look up the description of a public name.

    Args:
        name: A metric, feature, candidate generator (pool), preset or setting, in that precedence.

    Returns:
        One sentence.
    """
    descriptions = {
        **{name: f"{field.description}." for name, field in Settings.model_fields.items()},
        **presets.DESCRIPTIONS,
        **{get_rank_feature(name): f"1 / rank in the pool {name}, or 0." for name in POOLS},
        **{
            name: declaration.description
            for kind in (declared.GENERATORS, declared.FEATURES, declared.METRICS)
            for name, declaration in kind.items()
        },
    }
    if name not in descriptions:
        raise ValueError(format_unknown_name("name", name, descriptions))
    return descriptions[name]
