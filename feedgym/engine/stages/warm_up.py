"""The warm-up days, which give an episode a history. They are the same for every policy."""

from feedgym.engine.features.relevance import annotate_candidates, mark_reader
from feedgym.engine.lowlevel.handles import get_state
from feedgym.engine.lowlevel.jit import kernel
from feedgym.engine.retrieval.generators import fill_timeline, followed_newest, random
from feedgym.engine.stages.serve import fill_slots
from feedgym.engine.state.accumulators import ACCUMULATOR_FIELDS, ACCUMULATOR_TABLES
from feedgym.engine.state.simulation_state import SimulationState

# The other inputs of the metrics, which are reset with the accumulators.
_TABLES = ("items_above", "creators_above", "expired_counts", "expired_by_later")
_FIELDS = {
    "users": "topic_squares",
    "items": "impressions",
    "thresholds": "impressions",
    "totals": "served unwritten impressions viewers diversity round_content_coverage "
    "round_creator_coverage item_squares creator_squares item_maximum creator_maximum "
    "max_early later_values",
}


@kernel
def serve_warm_up(address: int) -> None:
    """Fill half of each feed with the followees' newest items, and the rest at random."""
    state = get_state(address)
    k, state.totals.served = state.settings.feed_size, state.totals.readers
    for row in range(state.totals.readers):
        reader, candidates = state.readers[row], state.candidates[row]
        mark_reader(state, reader)
        fill_timeline(state, reader)
        count = followed = followed_newest(state, reader, k // 2)
        for rank in range(followed):
            candidates[rank].item = state.selected[rank]
        for rank in range(random(state, reader, k)):
            is_new = count < k
            for column in range(followed):
                is_new &= candidates[column].item != state.selected[rank]
            if is_new:
                candidates[count].item, count = state.selected[rank], count + 1
        reader.candidate_count = reader.length = count
        annotate_candidates(state, reader)
        for position in range(count):
            state.top_k[position] = position
        fill_slots(state, reader)


def reset_accumulators(state: SimulationState) -> None:
    """Reset the metrics to count only live and future items."""
    for name in (*ACCUMULATOR_TABLES, *_TABLES):
        getattr(state, name)[...] = 0
    for name, fields in (*ACCUMULATOR_FIELDS.items(), *_FIELDS.items()):
        rows = state.items[: state.totals["items"]] if name == "items" else getattr(state, name)
        for field in fields.split():
            rows[field] = 0
    state.totals["first_counted"] = state.totals["first_live"]
