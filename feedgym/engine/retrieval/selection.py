"""Helpers with which generators fill `state.selected` with a reader's items, best first."""

from feedgym.engine.lowlevel.jit import Record, inlined
from feedgym.engine.lowlevel.ranking import select_top_keys, unpack_id
from feedgym.engine.state.simulation_state import SimulationState, declare_table
from feedgym.utils.array_types import Array

declare_table(
    "selected", "i4", lambda sizes: max(sizes.max_generator_size, sizes.settings.feed_size) + 1
)


@inlined
def select_top_items(state: SimulationState, keys: Array, count: int, size: int) -> int:
    """Select the items of the `size` highest of keys[:count]. Return their count."""
    size = select_top_keys(keys, count, state.top_k, size)
    for rank in range(size):
        state.selected[rank] = unpack_id(state.top_k[rank])
    return size


@inlined
def select_if_new(state: SimulationState, reader: Record, count: int, item: int) -> int:
    """Select `item` unless it is the reader's or a duplicate. Call `clear_selection` afterwards."""
    is_new = (state.item_creators[item] != reader.user) & (state.item_scores[item] == 0)
    state.selected[count] = item
    state.item_scores[item] += is_new
    return count + is_new


@inlined
def clear_selection(state: SimulationState, count: int) -> int:
    for rank in range(count):
        state.item_scores[state.selected[rank]] = 0
    return count
