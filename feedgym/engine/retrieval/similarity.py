"""User similarity. Two users have a *co-like* for each item that both liked."""

from feedgym.engine.lowlevel import simd
from feedgym.engine.lowlevel.counters import increment_count, prefetch_count
from feedgym.engine.lowlevel.jit import inlined
from feedgym.engine.lowlevel.prefetch import prefetch
from feedgym.engine.lowlevel.ranking import ID_MASK, pack_key, unpack_id
from feedgym.engine.lowlevel.simd import LANES, broadcast, get_lane, select_greater, shift_lanes
from feedgym.engine.state.constants import NONE, Act
from feedgym.engine.state.hooks import Phase, hook
from feedgym.engine.state.likes import insert_like
from feedgym.engine.state.simulation_state import SimulationState, declare_table
from feedgym.engine.state.tables import ROW, get_round_interactions
from feedgym.utils.array_types import Array

_MAX_KEY = 2**63 - 1

declare_table("colikes", ROW, "users")  # another user → co-likes
declare_table(
    "likers", "i4", lambda sizes: min(sizes.settings.recent_likers, sizes.users)
)  # scratch


@hook(Phase.RECORD)
def count_colikes(state: SimulationState) -> None:
    for like_index in get_round_interactions(state):
        like = state.interactions[like_index]
        if like.kind != Act.LIKE or like.user == NONE:
            continue
        # A repeated like adds no co-like.
        if insert_like(state, like.user, like.item):
            _pair_with_likers(state, like_index)


# The most similar users, as ranking keys. The length is rounded up to a multiple of LANES.
declare_table(
    "neighbours",
    "i8",
    "users",
    lambda sizes: -(-sizes.settings.neighbours // LANES) * LANES,
    used_by=count_colikes,
)


@inlined
def _pair_with_likers(state: SimulationState, like_index: int) -> None:
    like = state.interactions[like_index]
    item = state.items[like.item]
    earlier, count = item.last_like, 0
    while earlier != NONE and count < state.settings.recent_likers:
        state.likers[count] = liker = state.interactions[earlier].user
        prefetch_count(state.cells, state.colikes[liker], like.user)
        prefetch(state.neighbours[liker], state.neighbours.shape[1] - 1)
        earlier, count = state.interactions[earlier].previous_like, count + 1
    for index in range(count):
        liker = state.likers[index]
        for user, other in ((like.user, liker), (liker, like.user)):
            colikes = increment_count(state.cells, state.totals, state.colikes[user], other)
            _rank_neighbour(state.neighbours[user], state.colikes[user].size, other, colikes)
    like.previous_like, item.last_like = item.last_like, like_index


@inlined
def _rank_neighbour(neighbours: Array, length: int, other: int, colikes: int) -> None:
    """Counts only increase, so a user enters the list or moves up, and the list stays exact.

    Entries past `length`, the number of co-likers, are empty.
    """
    reversed_id = ID_MASK - other  # ties go to the lower id
    key, above = pack_key(colikes, reversed_id), _MAX_KEY
    if key < neighbours[len(neighbours) - 1]:
        return
    new, old = broadcast(key), broadcast(pack_key(colikes - 1, reversed_id))
    for start in range(0, min(length, len(neighbours)), LANES):
        block = simd.load(neighbours, start)
        before, above = shift_lanes(block, above), get_lane(block, LANES - 1)
        # Entries between the new key and the old one shift down by one.
        moved = select_greater(before, old, select_greater(before, new, new, before), block)
        simd.store(neighbours, start, select_greater(block, new, block, moved))


@inlined
def get_neighbours(state: SimulationState, user: int) -> Array:
    """Return ranking keys, which `unpack_neighbour` decodes."""
    return state.neighbours[user, : min(state.colikes[user].size, state.settings.neighbours)]


@inlined
def unpack_neighbour(key: int) -> int:
    return ID_MASK - unpack_id(key)
