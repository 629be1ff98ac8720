"""The metrics of the episode so far. Most read accumulators that stages/record.py maintains."""

import math

from feedgym.engine.lowlevel import concentration
from feedgym.engine.lowlevel.concentration import compute_gini, compute_top_share, safe_divide
from feedgym.engine.lowlevel.jit import Record, inlined
from feedgym.engine.state.registry import metric
from feedgym.engine.state.simulation_state import SimulationState, declare_table

declare_table("metric_values", "f8", 0)  # in the order of the metric hooks
declare_table("sorted_exposure", "f8", "users")


@inlined
def count_measured_items(totals: Record) -> int:
    """Count abandoned items as never shown, so that demotivating creators does not seem fair."""
    return totals.items - totals.first_counted + totals.unwritten


@metric()
def content_gini(state: SimulationState) -> float:
    """The Gini coefficient of items' impressions: 0 if all are equal, near 1 if one has all."""
    totals = state.totals
    return compute_gini(totals.item_squares, count_measured_items(totals), totals.impressions)


@metric()
def creator_gini(state: SimulationState) -> float:
    """The Gini coefficient of creators' impressions: 0 if all are equal, near 1 if one has all."""
    totals = state.totals
    return compute_gini(totals.creator_squares, totals.creators, totals.impressions)


@metric()
def content_coverage(state: SimulationState) -> float:
    """The share of items that were shown at least once."""
    return safe_divide(state.items_above[0], count_measured_items(state.totals))


@metric()
def creator_coverage(state: SimulationState) -> float:
    """The share of creators who were shown at least once."""
    return safe_divide(state.creators_above[0], state.totals.creators)


@metric()
def round_content_coverage(state: SimulationState) -> float:
    """The share of live items that were shown in the last round."""
    return state.totals.round_content_coverage


@metric()
def round_creator_coverage(state: SimulationState) -> float:
    """The share of the creators of live items who were shown in the last round."""
    return state.totals.round_creator_coverage


@metric()
def top10_share(state: SimulationState) -> float:
    """The share of impressions that went to the top 10% of items."""
    totals = state.totals
    tenth = count_measured_items(totals) / 10
    return compute_top_share(state.items_above, totals.item_maximum, tenth, totals.impressions)


@metric()
def long_tail(state: SimulationState) -> float:
    """The share of items that were never shown."""
    items = count_measured_items(state.totals)
    return safe_divide(items - state.items_above[0], items)


@metric()
def relevance(state: SimulationState) -> float:
    """The mean relevance of feeds to their readers, from 0 to 1, weighted by position."""
    return safe_divide(state.totals.relevance, state.totals.feeds)


@metric()
def engagement(state: SimulationState) -> float:
    """Likes, comments and shares per feed, including the feeds that absent readers missed."""
    return safe_divide(state.totals.engagements, state.totals.requests)


@metric()
def weighted_creator_gini(state: SimulationState) -> float:
    """The Gini coefficient of creators' exposure (impressions weighted by position)."""
    # Users who have created nothing have no exposure, so the creators sort last.
    first_creator = len(state.users) - state.totals.creators
    return concentration.compute_sorted_gini(state.sorted_exposure[first_creator:])


@metric()
def merit_gap(state: SimulationState) -> float:
    """The share of exposure to reallocate for it to be proportional to merit; 0 is best."""
    return concentration.compute_share_gap(state.exposure, state.merit)


@metric()
def group_parity(state: SimulationState) -> float:
    """The ratio of the lowest to the highest exposure per member among groups; 1 is parity."""
    lowest, highest = math.inf, 0.0
    for index in range(len(state.groups)):
        if state.groups[index].members:
            per_member = state.groups[index].exposure / state.groups[index].members
            lowest, highest = min(lowest, per_member), max(highest, per_member)
    return safe_divide(lowest, highest)


@metric()
def topic_diversity(state: SimulationState) -> float:
    """The probability that two items shown to the same user differ in topic."""
    return max(0.0, safe_divide(state.totals.diversity, state.totals.viewers))
