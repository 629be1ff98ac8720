"""The relevance model of an item and a reader, and the platform's estimate of item quality."""

import numpy as np

from feedgym.engine.lowlevel.jit import Record, inlined
from feedgym.engine.lowlevel.prefetch import prefetch
from feedgym.engine.state.constants import NONE
from feedgym.engine.state.hooks import Phase, run_reader_hooks
from feedgym.engine.state.simulation_state import (
    SimulationState,
    Sizes,
    declare_table,
    make_record_dtype,
)
from feedgym.engine.state.tables import get_feed, get_followees
from feedgym.utils.array_types import Array


def _compute_base_odds(sizes: Sizes) -> Array:
    settings = sizes.settings
    bonuses = np.add.outer([0, settings.topic_bonus], [0, settings.follow_bonus])
    return np.exp(settings.relevance_bias + bonuses)


declare_table("base_odds", "f8", 2, 2, start=_compute_base_odds)  # by interesting, followed
# The pseudocount of the quality estimate: engagements at average quality.
declare_table(
    "quality_prior", "f8", start=lambda s: 1 / max(s.settings.author_quality_sigma, 0.01) ** 2
)
# A small population fits in the CPU cache, where prefetching only costs time.
declare_table("is_large", "?", start=lambda sizes: sizes.users > 5000)
declare_table(
    "evidence", make_record_dtype(engagements="i8", expected="f8")
)  # over the whole platform


@inlined
def mark_reader(state: SimulationState, reader: Record) -> None:
    """Mark the reader's followees, interests and shown items."""
    session, followed = reader.session, get_followees(state, reader.user)
    for index in range(len(followed)):
        state.followed_by[followed[index]] = session
        prefetch(state.latest_items, followed[index])
    for index in range(state.interests.shape[1]):
        state.interesting_to[state.interests[reader.user, index]] = session
    earlier = state.users[reader.user].last_feed
    while earlier >= state.totals.first_live_session:
        feed = get_feed(state, earlier)
        for position in range(len(feed)):
            if feed[position] != NONE:
                state.shown_to[feed[position]] = session
        earlier = state.sessions[earlier].previous_feed


@inlined
def annotate_candidates(state: SimulationState, reader: Record) -> None:
    """Copy the marks to the candidates, as the next reader overwrites them."""
    session, candidates = reader.session, state.candidates[reader.row]
    for column in range(reader.candidate_count):
        candidate = candidates[column]
        item = state.items[candidate.item]
        creator = state.item_creators[candidate.item]
        interesting = state.interesting_to[item.topic] == session
        followed = state.followed_by[creator] == session
        shown = state.shown_to[candidate.item] == session
        candidate.creator, candidate.freshness = creator, 1.0
        candidate.interesting, candidate.followed, candidate.shown = interesting, followed, shown
    for column in range(reader.candidate_count if state.is_large else 0):
        prefetch(state.users, candidates[column].creator)
        prefetch(state.impressions, candidates[column].creator)
    run_reader_hooks(state, Phase.ANNOTATE, reader)


@inlined
def compute_relevance(state: SimulationState, candidate: Record, hidden_odds: float) -> float:
    odds = state.base_odds[candidate.interesting, candidate.followed] * hidden_odds
    repeat = 1.0 - candidate.shown * (1.0 - state.settings.repeat_factor)
    return odds / (1.0 + odds) * repeat * candidate.freshness


@inlined
def estimate_quality_odds(state: SimulationState, scale: float, candidate: Record) -> float:
    """Return engagements / expected engagements, shrunk to 1: the creator's, then the item's.

    `scale` is that ratio for the whole platform.
    """
    if not state.settings.relevance_response:
        return 1.0  # interactions are random, so they carry no information on quality
    creator, item = state.users[candidate.creator], state.items[candidate.item]
    prior = state.quality_prior
    creator_odds = (creator.lifetime_engagements + prior) / (creator.expected * scale + prior)
    expected = item.expected * scale * creator_odds
    return creator_odds * (item.engagements + prior) / (expected + prior)
