"""Build the observation: for each reader, retrieve candidates, merge them and featurize them."""

import numpy as np

from feedgym.engine.features.context import write_platform_features, write_reader_features
from feedgym.engine.features.relevance import annotate_candidates, mark_reader
from feedgym.engine.lowlevel.handles import get_state
from feedgym.engine.lowlevel.indexing import as_table
from feedgym.engine.lowlevel.jit import Record, inlined, kernel
from feedgym.engine.lowlevel.ranking import pack_key, select_top_keys, unpack_id, unpack_score
from feedgym.engine.lowlevel.simd import LANES
from feedgym.engine.retrieval.selection import clear_selection, select_if_new
from feedgym.engine.stages import prefetching
from feedgym.engine.state import hooks
from feedgym.engine.state.constants import NONE
from feedgym.engine.state.hooks import Phase, call_generator, run_hooks, run_reader_hooks
from feedgym.engine.state.simulation_state import SimulationState, declare_table, make_record_dtype
from feedgym.utils.array_types import Array

# The enabled candidate generators: the built-in ones in hook order, then the custom ones.
GENERATOR = make_record_dtype(
    size="i8",
    first_rank="i8",  # in `ranks`
    empty_in_round="i8",  # readers for whom it returned no item
    empty="i8",  # the same, summed over the rounds
)
declare_table("generators", GENERATOR, "generators")
declare_table("proposals", "i4", 0)  # the custom generators' item lists, concatenated
declare_table("proposal_spans", "i8", 0, 0, 2)  # (start, end) by custom generator and reader
declare_table(
    "retrieved", "i8", lambda sizes: sizes.columns + LANES
)  # ranking keys: item, then rank
# For each rank of each generator: its feature column and value, or 0 if that is not observed.
declare_table("ranks", make_record_dtype(feature="i4", value="f4"), "columns")
declare_table("n_features", "i8", start=lambda sizes: sizes.features)
declare_table("half_saturations", "f4", lambda sizes: sizes.columns * sizes.features)  # 0 for none


@kernel
def build_observation(
    address: int, features: Array, mask: Array, readers: Array, platform: Array
) -> None:
    """Write the valid entries of the four outputs. Padding is not modified."""
    state = get_state(address)
    features = as_table(as_table(features).reshape(len(features), -1))
    mask, readers = as_table(mask), as_table(readers)
    write_platform_features(state, platform)
    for index in range(len(state.generators)):
        state.generators[index].empty_in_round = 0
    if state.totals.readers:
        run_hooks(state, Phase.PREPARE)
    for row in range(state.totals.readers):
        reader = state.readers[row]
        prefetching.prefetch_for_observing(state, row)
        mark_reader(state, reader)
        prefetching.prefetch_output_row(state, features[row])
        _merge_candidates(state, reader, _retrieve_items(state, reader))
        annotate_candidates(state, reader)
        run_reader_hooks(state, Phase.FEATURIZE, reader)
        _write_row(state, reader.candidate_count, features[row], mask[row])
        write_reader_features(state.users[reader.user], state.totals.round, readers[row])


@inlined
def _retrieve_items(state: SimulationState, reader: Record) -> int:
    """Write every generator's items to `state.retrieved`. Return their count."""
    run_reader_hooks(state, Phase.RETRIEVE, reader)
    first_hook, count = hooks.get_hook_range(state, Phase.GENERATE).start, 0
    built_in = len(state.generators) - len(state.proposal_spans)
    for index in range(len(state.generators)):
        generator = state.generators[index]
        if index < built_in:
            address = state.hook_addresses[np.int64(first_hook) + index]
            selected = call_generator(address, (state, reader, generator.size))
        else:
            start, end = state.proposal_spans[index - built_in, reader.row]
            selected = _select_proposed(state, reader, state.proposals[start:end], generator.size)
        generator.empty_in_round += selected == 0
        first = generator.first_rank
        for rank in range(selected):
            state.retrieved[count + rank] = pack_key(state.selected[rank], first + rank)
        count += selected
        prefetching.prefetch_selected(state, selected)
    return count


@inlined
def _select_proposed(state: SimulationState, reader: Record, proposed: Array, size: int) -> int:
    """Select from a custom generator's list, skipping expired, duplicate and own items."""
    count = 0
    for item in proposed:
        if count == size:
            break
        if item >= state.totals.first_live:
            count = select_if_new(state, reader, count, item)
    return clear_selection(state, count)


@inlined
def _merge_candidates(state: SimulationState, reader: Record, count: int) -> None:
    """Assign each distinct item a column, newest first, and write its rank features."""
    candidates, width = state.candidates[reader.row], state.n_features
    column, last = -1, NONE
    for index in range(select_top_keys(state.retrieved, count, state.top_k, count)):
        key = state.top_k[index]
        item, rank = unpack_score(key), state.ranks[unpack_id(key)]
        column, last = column + (item != last), item
        candidates[column].item = item
        state.feature_buffer[column * width + rank.feature] += rank.value
    reader.candidate_count = column + 1


@inlined
def _write_row(state: SimulationState, count: int, out: Array, mask: Array) -> None:
    """Move `state.feature_buffer` to the observation, saturated, and reset it to zero."""
    values, half_values = state.feature_buffer, state.half_saturations
    for index in range(count * state.n_features):
        value, half_value = values[index], half_values[index]
        out[index] = value / (value + half_value if half_value > 0 else np.float32(1))
        values[index] = 0.0
    for column in range(count):
        mask[column] = True
