"""Collaborative filtering. Both generators sum the live likes of similar users."""

from feedgym.engine.lowlevel.jit import Record, inlined
from feedgym.engine.lowlevel.ranking import pack_key
from feedgym.engine.lowlevel.simd import LANES, broadcast, store
from feedgym.engine.retrieval.selection import select_top_items
from feedgym.engine.retrieval.similarity import count_colikes, get_neighbours, unpack_neighbour
from feedgym.engine.state.likes import append_live_likes
from feedgym.engine.state.registry import candidate_generator
from feedgym.engine.state.simulation_state import (
    SimulationState,
    Sizes,
    declare_table,
    make_record_dtype,
)


def _get_max_likes(sizes: Sizes) -> int:
    return sizes.feed_interactions * min(sizes.settings.window, sizes.rounds) + LANES


# Scratch space: the similar users who have live likes, and those likes.
declare_table(
    "similar_users", make_record_dtype(user="u4", weight="i4"), lambda sizes: sizes.users + 1
)
declare_table("like_items", "i4", _get_max_likes, used_by=count_colikes)
declare_table("like_weights", "i4", _get_max_likes, used_by=count_colikes)


@candidate_generator(requires=[count_colikes])
def user_cf(state: SimulationState, reader: Record, size: int) -> int:
    """User-based collaborative filtering: unshown items, by the similar users who liked them."""
    neighbours, first_live, users = get_neighbours(state, reader.user), state.totals.first_live, 0
    for index in range(len(neighbours)):
        users = _add_user(state, first_live, users, unpack_neighbour(neighbours[index]), 1)
    return _select_scored(state, reader, _sum_likes(state, users), size, True)


@candidate_generator(requires=[count_colikes])
def item_cf(state: SimulationState, reader: Record, size: int) -> int:
    """Item-based collaborative filtering: items not yet liked, by co-likes with liked ones.

    That sum equals the sum of the item's likers' co-likes with the reader.
    """
    colikes, first_live, users = state.colikes[reader.user], state.totals.first_live, 0
    cells = state.cells[colikes.start : colikes.start + colikes.capacity]
    for index in range(len(cells)):
        users = _add_user(state, first_live, users, cells[index].key, cells[index].count)
    if not users:
        return 0
    count = _sum_likes(state, users)
    for like in range(append_live_likes(state, reader.user, state.like_items, 0)):
        state.item_scores[state.like_items[like]] = 0
    return _select_scored(state, reader, count, size, False)


@inlined
def _add_user(state: SimulationState, first_live: int, count: int, user: int, weight: int) -> int:
    entry = state.similar_users[count]
    entry.user, entry.weight = user, weight
    return count + ((state.like_lists[user].newest >= first_live) & (weight > 0))


@inlined
def _sum_likes(state: SimulationState, users: int) -> int:
    """Add the users' weights to the scores of their liked items, and list those items."""
    items, weights, likes = state.like_items, state.like_weights, 0
    for index in range(users):
        entry, start = state.similar_users[index], likes
        likes = append_live_likes(state, entry.user, items, likes)
        while start < likes:
            store(weights, start, broadcast(entry.weight))
            start += LANES
    count = 0
    for index in range(likes):
        state.scratch_items[count] = item = items[index]
        score = state.item_scores[item]
        state.item_scores[item], count = score + weights[index], count + (score == 0)
    return count


@inlined
def _select_scored(
    state: SimulationState, reader: Record, length: int, size: int, unseen: bool
) -> int:
    """Select among the scored items, except the reader's own. Reset the scores."""
    count = 0
    for index in range(length):
        item = state.scratch_items[index]
        state.scratch_keys[count] = pack_key(state.item_scores[item], item)
        is_seen = unseen & (state.shown_to[item] == reader.session)
        is_foreign = state.item_creators[item] != reader.user
        count += (state.item_scores[item] > 0) & is_foreign & (not is_seen)
        state.item_scores[item] = 0
    return select_top_items(state, state.scratch_keys, count, size)
