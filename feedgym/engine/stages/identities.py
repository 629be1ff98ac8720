"""The ids behind an observation and the feedback on the last feeds, as a platform logs them."""

from feedgym.engine.lowlevel.handles import get_state
from feedgym.engine.lowlevel.indexing import as_table
from feedgym.engine.lowlevel.jit import kernel
from feedgym.utils.array_types import Array


@kernel
def write_ids(address: int, readers: Array, items: Array, creators: Array, groups: Array) -> None:
    """Padding is not modified."""
    state = get_state(address)
    for row in range(state.totals.readers):
        readers[row] = state.readers[row].user
        for column in range(state.readers[row].candidate_count):
            candidate = state.candidates[row, column]
            items[row, column], creators[row, column] = candidate.item, candidate.creator
            groups[row, column] = state.users[candidate.creator].group


@kernel
def write_feedback(address: int, rows: Array) -> int:
    """Write a row of `Feedback` fields for each slot last served. Return the row count."""
    state, rows, count = get_state(address), as_table(rows), 0
    for row in range(state.totals.served):
        for position in range(state.settings.feed_size):
            slot, out = state.slots[row, position], rows[count]
            if slot.item >= 0:
                out[0], out[1], out[2] = state.totals.round - 1, slot.reader, slot.item
                out[3], out[4] = slot.creator, position + 1
                out[5], out[6] = slot.examined, slot.kind
                count += 1
    return count
