"""Rank candidates into feeds by their scores, and compute each feed's relevance."""

import math

from feedgym.engine.features.relevance import compute_relevance
from feedgym.engine.lowlevel.handles import get_state
from feedgym.engine.lowlevel.jit import Record, inlined, kernel
from feedgym.engine.lowlevel.ranking import select_top_columns
from feedgym.engine.state.constants import NONE, Act
from feedgym.engine.state.hooks import Phase, run_reader_hooks
from feedgym.engine.state.simulation_state import SimulationState, declare_table
from feedgym.utils.array_types import Array

declare_table("eligible_scores", "f8", "columns")  # scores that could enter a feed
declare_table("eligible_columns", "i4", "columns")
declare_table("top_scores", "f8", "feed_size")


@kernel
def serve_feeds(address: int, scores: Array) -> int:
    """Return NONE, or the first row with a score of NaN or +inf, leaving the state unmodified."""
    state = get_state(address)
    totals = state.totals
    for row in range(totals.readers):
        valid = True
        for column in range(state.readers[row].candidate_count):
            valid &= scores[row, column] < math.inf
        if not valid:
            return row
    totals.served = totals.readers
    for row in range(totals.readers):
        reader = state.readers[row]
        # Policies score excluded candidates -1. Those need ranking only if the feed is short.
        for floor in (-1.0, -math.inf):
            count = 0
            for column in range(reader.candidate_count):
                score = scores[row, column]
                state.eligible_scores[count], state.eligible_columns[count] = score, column
                count += score > floor
            if count >= len(state.top_scores):
                break
        eligible = state.eligible_scores[:count]
        reader.length = select_top_columns(eligible, state.top_scores, state.top_k)
        for position in range(reader.length):
            state.top_k[position] = state.eligible_columns[state.top_k[position]]
        fill_slots(state, reader)
    return NONE


@inlined
def fill_slots(state: SimulationState, reader: Record) -> None:
    """Fill the reader's slots with the candidates whose columns are in `state.top_k`."""
    slots, candidates = state.slots[reader.row], state.candidates[reader.row]
    for position in range(len(slots)):
        slot = slots[position]
        slot.reader, slot.kind, slot.examined = reader.user, Act.NOTHING, False
        if position >= reader.length:
            slot.column, slot.item, slot.creator, slot.relevance = NONE, NONE, NONE, 0.0
            continue
        column = state.top_k[position]
        candidate = candidates[column]
        slot.column, slot.item, slot.creator = column, candidate.item, candidate.creator
        slot.hidden_odds = state.items[candidate.item].quality_odds
    run_reader_hooks(state, Phase.RELEVANCE, reader)
    feed_relevance = 0.0
    for position in range(reader.length):
        slot = slots[position]
        candidate = candidates[slot.column]
        slot.relevance = relevance = compute_relevance(state, candidate, slot.hidden_odds)
        slot.prior = compute_relevance(state, candidate, 1.0)
        feed_relevance += relevance * state.position_weights[position]
    reader.relevance = feed_relevance / state.feed_weight


@kernel
def write_candidate_relevance(address: int, relevance: Array) -> None:
    """Write each candidate's hidden relevance, by serving them all in trial feeds.

    This overwrites the slots and the readers' feeds, so pass it copies of those tables.
    """
    state = get_state(address)
    k = state.settings.feed_size
    for row in range(state.totals.readers):
        reader = state.readers[row]
        for first in range(0, reader.candidate_count, k):
            reader.length = min(k, reader.candidate_count - first)
            for position in range(reader.length):
                state.top_k[position] = first + position
            fill_slots(state, reader)
            for position in range(reader.length):
                relevance[row, first + position] = state.slots[row, position].relevance
