"""The observation's context blocks: the features of each reader and of the platform."""

import math

from feedgym.engine.features.candidate import saturate
from feedgym.engine.lowlevel.concentration import compute_gini, safe_divide
from feedgym.engine.lowlevel.jit import Record, inlined
from feedgym.engine.state.constants import make_column_enum
from feedgym.engine.state.simulation_state import SimulationState, declare_table
from feedgym.utils.array_types import Array

READER_FEATURES = ("present", "following", "response_rate", "time_away")
PLATFORM_FEATURES = (
    "hour_sin",
    "hour_cos",
    "readers",
    "catalogue",
    "mean_exposure",
    "content_gini",
    "creator_gini",
    "content_coverage",
    "creator_coverage",
)
ReaderFeature = make_column_enum("ReaderFeature", READER_FEATURES)
PlatformFeature = make_column_enum("PlatformFeature", PLATFORM_FEATURES)
HALF_SATURATIONS = {"following": 20.0, "time_away": 48.0, "mean_exposure": 100.0}
_FOLLOWING, _TIME_AWAY, _MEAN_EXPOSURE = HALF_SATURATIONS.values()

declare_table("max_live_items", "i8", start=lambda sizes: sizes.live_items)


@inlined
def write_reader_features(user: Record, now: int, out: Array) -> None:
    out[ReaderFeature.present] = 1.0
    out[ReaderFeature.following] = saturate(user.following, _FOLLOWING)
    out[ReaderFeature.response_rate] = user.response_rate
    out[ReaderFeature.time_away] = saturate(now - user.last_read, _TIME_AWAY)


@inlined
def write_platform_features(state: SimulationState, out: Array) -> None:
    totals, day = state.totals, state.settings.rounds_per_day
    angle = 2 * math.pi * (totals.round % day) / day
    items = totals.items - totals.first_counted  # abandoned items are not observable
    creators, impressions = totals.creators, totals.impressions
    out[PlatformFeature.hour_sin] = 0.5 + 0.5 * math.sin(angle)
    out[PlatformFeature.hour_cos] = 0.5 + 0.5 * math.cos(angle)
    out[PlatformFeature.readers] = totals.readers / len(state.readers)
    out[PlatformFeature.catalogue] = (totals.items - totals.first_live) / state.max_live_items
    mean_impressions = safe_divide(impressions, creators)
    out[PlatformFeature.mean_exposure] = saturate(mean_impressions, _MEAN_EXPOSURE)
    out[PlatformFeature.content_gini] = compute_gini(totals.item_squares, items, impressions)
    out[PlatformFeature.creator_gini] = compute_gini(totals.creator_squares, creators, impressions)
    out[PlatformFeature.content_coverage] = safe_divide(state.items_above[0], items)
    out[PlatformFeature.creator_coverage] = safe_divide(state.creators_above[0], creators)
