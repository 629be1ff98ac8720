"""The value of each reward term: its metric, adjusted to prevent reward hacking.

A metric covers only impressions, so empty feeds give a perfect Gini. A term also counts each empty
slot at the metric's worst value. With full feeds the two are equal. The manual gives the reasons.
"""

import math
from collections.abc import Mapping

import numpy as np

from feedgym.config.registry import METRICS
from feedgym.simulation.episode import Simulation

# The per-round coverages are not cumulative metrics, so their terms would only be noise.
TERMS = tuple(
    name for name in METRICS if not name.startswith("round_") and name != "reinforcement_defined"
)

# Worst values, weighted by impression count or exposure. Reader terms already count empty slots.
_WORST_BY_IMPRESSIONS = {
    **dict.fromkeys(("content_gini", "creator_gini", "top10_share", "long_tail"), 1.0),
    **dict.fromkeys(("content_coverage", "creator_coverage", "active_creators"), 0.0),
}
_WORST_BY_EXPOSURE = {"weighted_creator_gini": 1.0, "merit_gap": 1.0}

# ρ has full weight once late impressions reach this fraction of their count under random ranking.
# At the paper's size, each of its policies that shows any old items exceeds it.
_MIN_LATE_FRACTION = 0.2


def include_empty_slots(value: float, worst: float, shown: float, empty: float) -> float:
    """Return the mean of `value`, with weight `shown`, and `worst`, with weight `empty`."""
    return value + (worst - value) * empty / (shown + empty) if empty else value


def compute_reinforcement_cost(metrics: Mapping[str, float]) -> float:
    """Return |ρ|, because suppressing liked items is also a bias. An undefined ρ costs 1."""
    return abs(metrics["reinforcement"]) if metrics["reinforcement_defined"] else 1.0


def replace_undefined_with_nan(metrics: Mapping[str, float]) -> dict[str, float]:
    """Replace an undefined ρ, which is 0 in info, with NaN so that averages exclude it."""
    return {**metrics, **({} if metrics["reinforcement_defined"] else {"reinforcement": math.nan})}


def compute_term_values(simulation: Simulation, metrics: Mapping[str, float]) -> dict[str, float]:
    """Return each reward term's value so far, given `simulation.compute_metrics()`."""
    values = {name: metrics[name] for name in simulation.settings.reward}
    if "reinforcement" in values:
        values["reinforcement"] = _compute_reinforcement_term(simulation, metrics)
    if simulation.state.totals["empty_slots"].item():
        return {name: _penalize_empty_slots(simulation, name, values[name]) for name in values}
    return values


def _compute_reinforcement_term(simulation: Simulation, metrics: Mapping[str, float]) -> float:
    """ρ covers only late impressions, so a policy with almost none is penalized."""
    totals, settings = simulation.state.totals, simulation.settings
    random_fraction = (settings.window - settings.reinforcement_age) / (settings.window - 1)
    late = int(totals["later_impressions"])
    deficit = max(0.0, _MIN_LATE_FRACTION * random_fraction * int(totals["impressions"]) - late)
    return include_empty_slots(compute_reinforcement_cost(metrics), 1.0, late, deficit)


def _penalize_empty_slots(simulation: Simulation, name: str, value: float) -> float:
    state, totals = simulation.state, simulation.state.totals
    shown, empty = totals["impressions"], totals["empty_slots"]
    if name in _WORST_BY_IMPRESSIONS:
        value = include_empty_slots(value, _WORST_BY_IMPRESSIONS[name], shown, empty)
    elif name in _WORST_BY_EXPOSURE:
        shown, empty = totals["exposure"], totals["empty_exposure"]
        value = include_empty_slots(value, _WORST_BY_EXPOSURE[name], shown, empty)
    elif name == "reinforcement":
        # Fewer impressions can lower ρ by themselves, so the empty fraction is added to it.
        value = min(1.0, value + empty / (shown + empty))
    elif name == "group_parity":
        # Worst case: the empty slots go to the group whose mean exposure would be highest.
        groups = state.groups[state.groups["members"] > 0]
        exposure, members = groups["exposure"], groups["members"]
        value = np.min(exposure / members) / np.max((exposure + totals["empty_exposure"]) / members)
    elif name == "topic_diversity":
        # Computed per reader, or empty feeds for the least active readers would be rewarded.
        shown = state.users["items_shown"].astype(float)
        slots = shown + state.users["empty_slots"]
        differing_pairs = shown**2 - state.users["topic_squares"]
        value = np.sum(differing_pairs / np.maximum(shown * slots, 1)) / np.count_nonzero(slots)
    return float(value)
