"""The episode so far as plain arrays, for fast analyses. Users are identified by index."""

from typing import NamedTuple

import numpy as np

from feedgym.engine.metrics.builtin import count_measured_items
from feedgym.engine.state.simulation_state import SimulationState
from feedgym.utils.array_types import Array


class Counts(NamedTuple):
    """The inputs of the metrics. Items that expired in the warm-up are not counted."""

    first_live: int  # earlier items have expired
    item_creators: Array  # by item
    created: Array  # by item: the round, negative in the warm-up
    is_post: Array  # by item: false for a comment
    impressions: Array  # by item
    item_impressions: Array  # impressions of the counted items, with 0 for each abandoned one
    is_creator: Array  # by user
    creator_impressions: Array  # by user: impressions received
    exposure: Array  # by user: impressions weighted by position
    merit: Array  # by user; hidden, and 0 for a non-creator
    feeds: int
    request_count: int  # feeds, including those missed through absence


class Interactions(NamedTuple):
    """Every comment, like, dislike and share, in order."""

    round: Array  # negative in a warm-up
    user: Array  # -1 for a like from outside the feed
    item: Array
    act: Array


def get_counts(state: SimulationState) -> Counts:
    totals = state.totals.view(np.recarray)
    items, first = state.items[: int(totals["items"])], int(totals["first_counted"])
    item_impressions = np.zeros(count_measured_items(totals), np.int64)
    item_impressions[: len(items) - first] = items["impressions"][first:]
    return Counts(
        first_live=int(totals["first_live"]),
        item_creators=state.item_creators[: len(items)].copy(),
        created=items["round"].copy(),
        is_post=items["parent"] < 0,
        impressions=items["impressions"].astype(np.int64),
        item_impressions=item_impressions,
        is_creator=state.users["item_count"] > 0,
        creator_impressions=state.impressions.copy(),
        exposure=state.exposure.copy(),
        merit=state.merit.copy(),
        feeds=int(totals["feeds"]),
        request_count=int(totals["requests"]),
    )


def get_interactions(state: SimulationState, first_round: int) -> Interactions:
    rounds = np.arange(first_round, state.totals["round"])
    per_round = np.diff(state.rounds["first_interaction"][: len(rounds) + 1])
    rows = state.interactions[: state.totals["interactions"]].copy()
    return Interactions(np.repeat(rounds, per_round), rows["user"], rows["item"], rows["kind"])
