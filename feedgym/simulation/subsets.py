"""The metrics and user totals of a subset of an episode: one period, or some of the users.

No metric is redefined here. A subset is a state whose accumulators cover only that subset, and it
is measured like any other state. The episode is not modified, and has no overhead.
"""

import numbers

import numpy as np

from feedgym.config.registry import METRICS
from feedgym.config.settings import Settings
from feedgym.engine.stages.measure import measure_metrics
from feedgym.engine.state.accumulators import ACCUMULATOR_FIELDS, ACCUMULATOR_TABLES
from feedgym.engine.state.simulation_state import SimulationState
from feedgym.simulation.episode import Simulation
from feedgym.utils.array_types import Array

# The metrics that depend only on readers, or only on creators, and so apply to a subset of users.
READER_METRICS = ("engagement", "relevance", "topic_diversity", "active_readers")
CREATOR_METRICS = ("creator_gini", "weighted_creator_gini", "creator_coverage", "merit_gap",
                   "active_creators", "content_gini", "content_coverage", "top10_share",
                   "long_tail")  # fmt: skip


class SimulationSubset(Simulation):
    """For measurement only. It has no custom terms, which are defined on a whole episode."""

    def __init__(self, simulation: Simulation, copied: tuple[str, ...]) -> None:
        vars(self).update(vars(simulation))
        copies = {name: getattr(simulation.state, name).copy() for name in ("totals", *copied)}
        self.state = SimulationState(simulation.state.get_tables() | copies)

    def compute_metrics(self) -> dict[str, float]:
        return measure_metrics(self.state, METRICS)


class Period:
    """A period that starts at construction. `get_subset` returns the episode since then.

    Its items are those that were live at any time in it, and those abandoned in it. Its creators
    are all users who have ever created an item, except those whose lifetime had ended. Its ρ is
    over the items that expired in it.
    """

    def __init__(self, simulation: Simulation) -> None:
        state, self._simulation = simulation.state, simulation
        self._day = _get_day(simulation)
        names = (*ACCUMULATOR_TABLES, *ACCUMULATOR_FIELDS)
        self._start = {name: getattr(state, name).copy() for name in names}
        self._first_live = int(state.totals["first_live"])
        live_items = state.items[self._first_live : state.totals["items"]]
        self._item_impressions = live_items["impressions"].copy()

    def get_subset(self) -> SimulationSubset:
        subset = SimulationSubset(self._simulation, tuple(self._start))
        state = subset.state
        for name in ACCUMULATOR_TABLES:
            getattr(state, name)[...] -= self._start[name]
        for name, fields in ACCUMULATOR_FIELDS.items():
            for field in fields.split():
                getattr(state, name)[field] -= self._start[name][field]
        state.users["topic_squares"] = np.square(state.topics_shown, dtype=np.int64).sum(axis=1)

        items = state.items[self._first_live : state.totals["items"]]
        counts = items["impressions"].copy()
        counts[: len(self._item_impressions)] -= self._item_impressions
        counted = state.leaving_day >= self._day
        counted[state.item_creators[self._first_live : state.totals["items"]]] = True
        _count_creators(state, counted, counts)
        _count_diversity(state, state.users)
        _count_expired(state, items[: state.totals["first_live"] - self._first_live])
        state.totals["first_counted"] = self._first_live
        return subset


def check_period(days: int | None, settings: Settings) -> None:
    is_integer = isinstance(days, numbers.Integral) and not isinstance(days, bool)
    if days is not None and not (is_integer and 1 <= days <= settings.days):
        raise ValueError(
            f"period_days must be an int from 1 to days ({settings.days}), not {days!r}"
        )


def measure_readers(simulation: Simulation, mask: Array) -> dict[str, float]:
    """Return `READER_METRICS` of the episode so far, for the users who are true in `mask`."""
    subset = SimulationSubset(simulation, ("total_satisfaction",))
    state, totals = subset.state, subset.state.totals
    users = state.users[mask]
    totals["requests"], totals["feeds"] = users["requests"].sum(), users["feeds"].sum()
    totals["engagements"] = users["engagements_given"].sum()
    totals["relevance"] = users["feed_relevance"].sum()
    _count_diversity(state, users)
    today = _get_day(simulation)
    members = mask & (state.joining_day <= today) & (today <= state.leaving_day)
    present = members & ~state.has_quit
    totals["members"], totals["present"] = members.sum(), present.sum()
    state.total_satisfaction[0] = state.satisfaction[present].sum()
    metrics = subset.compute_metrics()
    return {name: metrics[name] for name in READER_METRICS}


def measure_creators(simulation: Simulation, mask: Array) -> dict[str, float]:
    """Return `CREATOR_METRICS` of the episode so far, for the users who are true in `mask`."""
    subset = SimulationSubset(simulation, ())
    state, totals = subset.state, subset.state.totals
    counted = slice(totals["first_counted"], totals["items"])
    counts = state.items["impressions"][counted][mask[state.item_creators[counted]]]
    _count_creators(state, mask, counts)
    totals["items"] = totals["first_counted"] + len(counts)
    metrics = subset.compute_metrics()
    return {name: metrics[name] for name in CREATOR_METRICS}


def get_user_totals(simulation: Simulation) -> dict[str, Array]:
    """Return the per-user table, by user index. `relevance` is the sum over the user's feeds."""
    state, users = simulation.state, simulation.state.users
    columns = {
        **{name: users[name] for name in ("group", "followers", "following")},
        "contents": users["item_count"],
        "unwritten": users["unwritten"],
        "impressions": state.impressions,
        "exposure": state.exposure,
        **{name: users[name] for name in ("engagements", "recent_exposure")},
        "interests": state.interests,
        **{name: users[name] for name in ("quality", "merit")},
        **{name: getattr(state, name) for name in ("motivation", "satisfaction", "dormant")},
        "activity": users["activity"],
        "joined": np.maximum(state.joining_day, 0),
        "left": state.has_quit | (state.leaving_day < _get_day(simulation)),
        "feeds": users["feeds"],
        "relevance": users["feed_relevance"],
    }
    return {name: column.copy() for name, column in columns.items()}


def reseed_dynamics(simulation: Simulation, seed: int) -> None:
    """Reseed all future draws, keeping the users, their edges and any warm-up."""
    key = np.random.SeedSequence([simulation.key, seed]).generate_state(1, np.uint64)[0]
    simulation.state.totals["key"] = int(key) >> 1


def _get_day(simulation: Simulation) -> int:
    return simulation.round // simulation.settings.rounds_per_day


def _count_creators(state: SimulationState, counted: Array, item_impressions: Array) -> None:
    totals, creators = state.totals, counted & (state.users["item_count"] > 0)
    state.exposure, state.merit = state.exposure * creators, state.merit * creators
    state.dormant_count = np.array([state.dormant[creators].sum()])
    totals["creators"], totals["impressions"] = creators.sum(), item_impressions.sum()
    totals["unwritten"] = state.users["unwritten"][counted].sum()
    for kind, counts in (("item", item_impressions), ("creator", state.impressions[creators])):
        above = len(counts) - np.bincount(counts, minlength=1).cumsum()  # see concentration.py
        setattr(state, f"{kind}s_above", above)
        totals[f"{kind}_squares"], totals[f"{kind}_maximum"] = (above**2.0).sum(), len(above) - 1


def _count_diversity(state: SimulationState, users: Array) -> None:
    viewers = users[users["items_shown"] > 0]
    state.totals["viewers"] = len(viewers)
    state.totals["diversity"] = np.sum(1 - viewers["topic_squares"] / viewers["items_shown"] ** 2.0)


def _count_expired(state: SimulationState, expired: Array) -> None:
    """Build the histogram of reinforcement.py, with a dense row for each early count."""
    early, later = expired["early_reactions"].astype(np.int64), expired["later_impressions"]
    state.expired_by_later = np.bincount(later, minlength=1)
    width = len(state.expired_by_later)
    pairs, counts = np.unique(early * width + later, return_counts=True)
    lengths = np.bincount(pairs // width, minlength=1)
    state.cells = np.zeros(len(pairs), state.cells.dtype)
    state.cells["key"], state.cells["count"] = pairs % width, counts
    state.expired_counts = rows = np.zeros(len(lengths), state.expired_counts.dtype)
    rows["start"], rows["capacity"] = lengths.cumsum() - lengths, lengths
    state.later_values = np.flatnonzero(state.expired_by_later)
    state.totals["max_early"] = len(lengths) - 1
    state.totals["later_values"] = len(state.later_values)
