"""Concentration measures. The incremental ones are exact, at O(1) cost per impression.

With above[v] the number of entities with more than v impressions, the Gini (the paper's Eq. 3) is
1 - sum(above²) / (entities × total impressions), and one impression changes one entry of above.
"""

from feedgym.engine.lowlevel.jit import inlined
from feedgym.utils.array_types import Array


@inlined
def increment_above(above: Array, impressions: int) -> int:
    """Add an impression to an entity that had `impressions`. Return the increase in sum(above²)."""
    above[impressions] = count = above[impressions] + 1
    return 2 * count - 1


@inlined
def compute_gini(squares: float, entities: int, total: int) -> float:
    return 1.0 - squares / (float(entities) * total) if total else 0.0


@inlined
def compute_top_share(above: Array, maximum: int, top_count: float, total: int) -> float:
    floor, top_sum, boundary_sum = int(top_count), 0, 0
    for impressions in range(maximum):
        top_sum += min(above[impressions], floor)
        boundary_sum += above[impressions] > floor
    return (top_sum + (top_count - floor) * boundary_sum) / total if total else 0.0


@inlined
def safe_divide(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else 0.0


@inlined
def compute_sorted_gini(values: Array) -> float:
    """Return Eq. 3 for `values` in ascending order."""
    weighted, total, count = 0.0, 0.0, len(values)
    for index in range(count):
        weighted += (2 * index + 1 - count) * values[index]
        total += values[index]
    return max(0.0, safe_divide(weighted, count * total))


@inlined
def compute_share_gap(values: Array, merits: Array) -> float:
    """Return the total variation distance between the shares of `values` and of `merits`."""
    total_value, total_merit, gap = 0.0, 0.0, 0.0
    for index in range(len(values)):
        total_value += values[index]
        total_merit += merits[index]
    for index in range(len(values)):
        gap += abs(values[index] * total_merit - merits[index] * total_value)
    return safe_divide(gap, 2 * total_value * total_merit)
