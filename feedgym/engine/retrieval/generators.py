"""The candidate generators (pools). Each searches all live items except the reader's own."""

from feedgym.engine.lowlevel.jit import Record, inlined
from feedgym.engine.lowlevel.ranking import pack_key, select_top_keys, unpack_id, unpack_score
from feedgym.engine.lowlevel.rng import Stream, draw_integer
from feedgym.engine.retrieval.selection import clear_selection, select_if_new, select_top_items
from feedgym.engine.state.constants import NONE
from feedgym.engine.state.hooks import Phase, hook
from feedgym.engine.state.registry import candidate_generator
from feedgym.engine.state.simulation_state import SimulationState, declare_table, make_record_dtype
from feedgym.engine.state.tables import append_live_items, get_followees, get_list_capacity

declare_table("popular", "i8", get_list_capacity)  # ranking keys, best first
declare_table("popular_size", "i8", start=lambda sizes: sizes.max_generator_size)
declare_table("underexposed", "i4", get_list_capacity)  # items, oldest first
declare_table("timeline", "i4", get_list_capacity)  # what the reader's followees created or shared
declare_table("arrivals", "i8", get_list_capacity)  # ranking keys: when each reached the timeline
declare_table("topic_heads", "i4", "n_interests")  # the newest unselected item of each interest
declare_table("list_lengths", make_record_dtype(popular="i8", underexposed="i8", timeline="i8"))
declare_table(
    "thresholds", make_record_dtype(popularity="i8", impressions="i8")
)  # of the last round


@candidate_generator()
def newest(state: SimulationState, reader: Record, size: int) -> int:
    """Live items, newest first."""
    count, item, first_live = 0, state.totals.items - 1, state.totals.first_live
    while count < size and item >= first_live:
        state.selected[count] = item
        count, item = count + (state.item_creators[item] != reader.user), item - 1
    return count


@hook(Phase.PREPARE)
def list_popular_items(state: SimulationState) -> None:
    """List enough of the most popular items to exclude any reader's own."""
    totals, margin = state.totals, 0
    for row in range(totals.readers):
        margin = max(margin, state.readers[row].own_items)
    size, first_live = state.popular_size + margin, totals.first_live
    popularity = state.popularity[first_live : totals.items]
    # The threshold starts at the last round's value, and falls until enough items reach it.
    count, start = 0, state.thresholds.popularity
    while count < min(size, len(popularity)):
        count, threshold = 0, start
        for index in range(len(popularity) - 1, -1, -1):
            if popularity[index] >= threshold:
                state.scratch_keys[count] = pack_key(popularity[index], first_live + index)
                count += 1
                threshold += count == size  # older items that only tie can no longer qualify
        start = start * 3 // 4
    size = select_top_keys(state.scratch_keys, count, state.popular, size)
    state.list_lengths.popular = size
    state.thresholds.popularity = state.popularity[unpack_id(state.popular[size - 1])]


@candidate_generator(requires=[list_popular_items])
def popular(state: SimulationState, reader: Record, size: int) -> int:
    """Live items by popularity, then newest first."""
    count, rank, length = 0, 0, state.list_lengths.popular
    while count < size and rank < length:
        state.selected[count] = item = unpack_id(state.popular[rank])
        count, rank = count + (state.item_creators[item] != reader.user), rank + 1
    return count


@inlined
def fill_timeline(state: SimulationState, reader: Record) -> None:
    followed, timeline, count = get_followees(state, reader.user), state.timeline, 0
    for index in range(len(followed)):
        count = append_live_items(state, followed[index], timeline, count)
    state.list_lengths.timeline = count
    for position in range(count):
        state.arrivals[position] = pack_key(timeline[position] + 1, timeline[position])


@hook(Phase.RETRIEVE)
def build_timeline(state: SimulationState, reader: Record) -> None:
    fill_timeline(state, reader)


@candidate_generator(requires=[build_timeline])
def followed_newest(state: SimulationState, reader: Record, size: int) -> int:
    """Items that followed users created or shared, latest arrival first."""
    return select_top_items(state, state.arrivals, state.list_lengths.timeline, size)


@candidate_generator(requires=[build_timeline])
def followed_popular(state: SimulationState, reader: Record, size: int) -> int:
    """Items that followed users created or shared, by popularity."""
    timeline, count = state.timeline, state.list_lengths.timeline
    for index in range(count):
        item = timeline[index]
        state.scratch_keys[index] = pack_key(state.popularity[item], item)
    return select_top_items(state, state.scratch_keys, count, size)


@candidate_generator()
def random(state: SimulationState, reader: Record, size: int) -> int:
    """A uniform sample for each reader."""
    live = state.totals.items - state.totals.first_live
    return _draw_items(state, reader, min(size, live - reader.own_items), Stream.RANDOM_ITEMS, live)


@candidate_generator(relative_size=0.5)
def interests(state: SimulationState, reader: Record, size: int) -> int:
    """The newest items on the reader's topics of interest."""
    topics, heads, count = state.interests[reader.user], state.topic_heads, 0
    for index in range(len(topics)):
        heads[index] = state.last_in_topic[topics[index]]
    while count < size:
        newest = NONE  # as a ranking key: item, then topic
        for index in range(len(topics)):
            newest = max(newest, pack_key(heads[index], index))
        item = unpack_score(newest)
        if item < state.totals.first_live:
            break
        state.selected[count], heads[unpack_id(newest)] = item, state.previous_in_topic[item]
        count += state.item_creators[item] != reader.user
    return count


@hook(Phase.PREPARE)
def list_underexposed_items(state: SimulationState) -> None:
    """List the live items of the creators with the lowest impression counts."""
    totals, threshold = state.totals, state.thresholds.impressions
    max_above = (1 - state.settings.underexposed_share) * totals.creators
    while state.creators_above[threshold] > max_above:
        threshold += 1
    while threshold > 0 and state.creators_above[threshold - 1] <= max_above:
        threshold -= 1
    state.thresholds.impressions = threshold
    count = 0
    for item in range(totals.first_live, totals.items):
        state.underexposed[count] = item
        count += state.impressions[state.item_creators[item]] <= threshold
    state.list_lengths.underexposed = count


@candidate_generator(relative_size=0.5, requires=[list_underexposed_items])
def underexposed(state: SimulationState, reader: Record, size: int) -> int:
    """A uniform sample for each reader, from the creators with the fewest impressions."""
    length = state.list_lengths.underexposed
    own = reader.own_items if state.impressions[reader.user] <= state.thresholds.impressions else 0
    return _draw_items(state, reader, min(size, length - own), Stream.UNDEREXPOSED_ITEMS, length)


@inlined
def _draw_items(
    state: SimulationState, reader: Record, size: int, stream: Stream, total: int
) -> int:
    """Sample distinct items uniformly, from the live or the underexposed ones."""
    count, attempt, key, first_live = 0, 0, reader.key, state.totals.first_live
    while count < size:
        index = draw_integer(key, stream, attempt, total)
        item = first_live + index if stream == Stream.RANDOM_ITEMS else state.underexposed[index]
        count, attempt = select_if_new(state, reader, count, item), attempt + 1
    return clear_selection(state, count)
