"""Spearman's ρ of the paper's Eq. 11, maintained incrementally without sorting.

`expired_counts` is the joint histogram of expired items by early likes and dislikes and by later
impressions. The ranks follow from its counts.
"""

import math

from feedgym.engine.lowlevel.counters import increment_count
from feedgym.engine.lowlevel.jit import Record, inlined
from feedgym.engine.state.hooks import Phase, hook
from feedgym.engine.state.registry import metric
from feedgym.engine.state.simulation_state import SimulationState, Sizes, declare_table
from feedgym.engine.state.tables import ROW, get_histogram_length


def _get_row_count(sizes: Sizes) -> int:
    settings = sizes.settings
    rounds = min(settings.reinforcement_age, settings.window, sizes.rounds)
    return rounds * sizes.interactions_per_round + 1


declare_table("expired_counts", ROW, _get_row_count)  # by early count: later impressions → items
declare_table("expired_by_later", "i4", get_histogram_length)  # items
declare_table(
    "later_values", "i4", get_histogram_length
)  # the distinct later impressions, ascending
declare_table("later_ranks", "f8", get_histogram_length)
declare_table("rho", "f8", 1)  # NaN where either quantity does not vary


@inlined
def record_expired_item(state: SimulationState, item: Record) -> None:
    totals, row = state.totals, state.expired_counts[item.early_reactions]
    increment_count(state.cells, totals, row, item.later_impressions)
    if not state.expired_by_later[item.later_impressions]:
        values, position = state.later_values, totals.later_values
        while position and values[position - 1] > item.later_impressions:
            values[position], position = values[position - 1], position - 1
        values[position] = item.later_impressions
        totals.later_values += 1
    state.expired_by_later[item.later_impressions] += 1
    totals.max_early = max(totals.max_early, item.early_reactions)


@hook(Phase.MEASURE)
def compute_rho(state: SimulationState) -> None:
    """Tied ranks are averaged, and all ranks are centred on zero."""
    totals, later_ranks = state.totals, state.later_ranks
    expired = totals.first_live - totals.first_counted
    lower, later_variance = 0, 0.0
    for position in range(totals.later_values):
        value = state.later_values[position]
        tied = state.expired_by_later[value]
        later_ranks[value] = rank = lower + 0.5 * (tied - expired)
        later_variance += tied * (rank * rank)
        lower += tied

    lower, early_variance, covariance = 0, 0.0, 0.0
    for early in range(totals.max_early + 1):
        row = state.expired_counts[early]
        tied, rank_sum = 0, 0.0
        for index in range(row.start, row.start + row.capacity):
            cell = state.cells[index]
            tied += cell.count
            rank_sum += cell.count * later_ranks[cell.key]
        rank = lower + 0.5 * (tied - expired)
        early_variance += tied * (rank * rank)
        covariance += rank * rank_sum
        lower += tied
    state.rho[0] = covariance / math.sqrt(early_variance * later_variance)


@metric(requires=[compute_rho])
def reinforcement(state: SimulationState) -> float:
    """Spearman's ρ between an item's early likes and dislikes and its later impressions."""
    return 0.0 if math.isnan(state.rho[0]) else state.rho[0]


@metric(requires=[compute_rho])
def reinforcement_defined(state: SimulationState) -> float:
    """1 if `reinforcement` is defined, which requires expired items that differ; otherwise 0."""
    return 0.0 if math.isnan(state.rho[0]) else 1.0
