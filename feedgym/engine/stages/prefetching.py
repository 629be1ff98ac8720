"""Prefetching for the next few readers, while the current one is processed."""

from feedgym.engine.lowlevel.counters import prefetch_row
from feedgym.engine.lowlevel.jit import inlined
from feedgym.engine.lowlevel.prefetch import CACHE_LINE, prefetch
from feedgym.engine.state.simulation_state import SimulationState
from feedgym.utils.array_types import Array


@inlined
def _get_row_user(state: SimulationState, row: int) -> int:
    """Return the user in `row`, clamped to the last reader."""
    return state.readers[min(row, state.totals.readers - 1)].user


@inlined
def prefetch_for_observing(state: SimulationState, row: int) -> None:
    """Pipelined over the readers, as each load gives the address of the next."""
    user = _get_row_user(state, row + 3)
    prefetch(state.interests, user)
    prefetch(state.affinities, user)
    prefetch(state.colikes, user)

    user = _get_row_user(state, row + 2)
    traits = state.users[user]
    prefetch(state.follows, traits.follows_start)
    prefetch(state.follows, traits.follows_start + traits.following)
    prefetch_row(state.cells, state.affinities[user])
    if state.colikes[user].size:
        prefetch_row(state.cells, state.colikes[user])
        for index in range(0, min(state.colikes[user].size, state.neighbours.shape[1]), 8):
            prefetch(state.neighbours[user], index)

    # Advance each upcoming reader by one feed: a linked list can only be read sequentially.
    last, distance = state.totals.readers - 1, 8 if state.is_large else 2
    prefetch(state.users, _get_row_user(state, row + distance + 1))
    for later in range(row + 1, min(row + distance, last) + 1):
        reader = state.readers[later]
        if later == row + distance:
            earlier = state.users[reader.user].last_feed
        else:
            earlier = state.sessions[reader.prefetched_feed].previous_feed
        reader.prefetched_feed = earlier = earlier * (earlier >= state.totals.first_live_session)
        prefetch(state.sessions, earlier)
        prefetch(state.feeds, earlier & (len(state.feeds) - 1))


@inlined
def prefetch_for_recording(state: SimulationState, row: int) -> None:
    user = _get_row_user(state, row + 2)
    prefetch(state.users, user)
    prefetch(state.topics_shown, user)
    prefetch(state.affinities, user)
    prefetch(state.cells, state.affinities[_get_row_user(state, row + 1)].start)
    slots = state.slots[min(row + 1, state.totals.readers - 1)]
    for position in range(len(slots)):
        prefetch(state.items, slots[position].item)
        prefetch(state.users, slots[position].creator)
        prefetch(state.impressions, slots[position].creator)
        prefetch(state.exposure, slots[position].creator)


@inlined
def prefetch_selected(state: SimulationState, count: int) -> None:
    for rank in range(count if state.is_large else 0):
        prefetch(state.items, state.selected[rank])
        prefetch(state.item_creators, state.selected[rank])


@inlined
def prefetch_output_row(state: SimulationState, row: Array) -> None:
    """Prefetch the part of an observation row that a reader typically fills."""
    for index in range(0, len(row) * 2 // 3 if state.is_large else 0, CACHE_LINE // 4):
        prefetch(row, index)
