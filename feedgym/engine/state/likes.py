"""For each user, a list of the liked live items, newest first.

All lists share one array. Each length is a multiple of LANES, and live items precede expired ones
and NONE, so expiry needs no update. A full list moves to the end, at twice the length.
"""

import numpy as np

from feedgym.engine.lowlevel.jit import Record, inlined
from feedgym.engine.lowlevel.simd import LANES, count_greater, load, store
from feedgym.engine.state.constants import NONE
from feedgym.engine.state.simulation_state import SimulationState, declare_table, make_record_dtype
from feedgym.utils.array_types import Array

# An empty list reads the array's first lanes, which stay NONE.
declare_table(
    "like_lists",
    make_record_dtype(start="i8", length="i4", newest="i4"),
    "users",
    start=(0, 0, NONE),
)
declare_table("liked", "i4", LANES, start=NONE)  # grows
declare_table("liked_in_use", "i8", 1, start=LANES)


@inlined
def append_live_likes(state: SimulationState, user: int, items: Array, count: int) -> int:
    """Append to items[:count], which needs LANES entries of padding. Return the new count."""
    start, live = state.like_lists[user].start, LANES
    while live == LANES:
        block = load(state.liked, start)
        store(items, count, block)
        live = count_greater(block, np.int32(state.totals.first_live - 1))
        start, count = start + LANES, count + live
    return count


@inlined
def insert_like(state: SimulationState, user: int, item: int) -> bool:
    """Insert a live item in sorted order. Return False if it is already present."""
    liked, entry = state.liked, state.like_lists[user]
    first_live, index = state.totals.first_live, 0
    while liked[entry.start + index] > item:
        index += 1
    if liked[entry.start + index] == item:
        return False
    if not entry.length or liked[entry.start + entry.length - 2] >= first_live:
        _move_to_end(state, entry)
    entry.newest, index = max(entry.newest, item), entry.start + index
    while item >= first_live:
        liked[index], item, index = item, liked[index], index + 1
    return True


@inlined
def _move_to_end(state: SimulationState, entry: Record) -> None:
    liked, start, length = state.liked, state.liked_in_use[0], max(2 * entry.length, LANES)
    for index in range(length):
        liked[start + index] = liked[entry.start + index] if index < entry.length else NONE
    entry.start, entry.length, state.liked_in_use[0] = start, length, start + length
