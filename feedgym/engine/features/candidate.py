"""The features of a candidate. None reads hidden state."""

import numpy as np

from feedgym.engine.features.relevance import compute_relevance, estimate_quality_odds
from feedgym.engine.lowlevel.concentration import safe_divide
from feedgym.engine.lowlevel.counters import get_count, increment_count
from feedgym.engine.lowlevel.jit import Record, inlined
from feedgym.engine.lowlevel.prefetch import prefetch
from feedgym.engine.lowlevel.simd import LANES, load, store
from feedgym.engine.retrieval.generators import build_timeline
from feedgym.engine.retrieval.similarity import count_colikes, get_neighbours, unpack_neighbour
from feedgym.engine.state.constants import NONE, Act
from feedgym.engine.state.hooks import Phase, hook
from feedgym.engine.state.registry import feature
from feedgym.engine.state.simulation_state import SimulationState, declare_table, make_record_dtype
from feedgym.engine.state.tables import ROW, get_round_interactions

_ENGAGEMENT_RATE_HALF = 0.1
_LOOKUP_COST = 12  # one hash lookup costs as much as scanning this many cells

# Factors that are the same for every candidate of a round.
declare_table(
    "scales",
    make_record_dtype(per_impression="f8", per_exposure="f8", per_creator="f8", engagements="f8"),
)
declare_table("group_exposure", "f4", "groups")
declare_table("affinities", ROW, "users")  # creator → this user's likes and comments
declare_table(
    "affinity_to", "i4", "users"
)  # of the current reader; valid only for candidates' creators
declare_table("similar_followers", "i4", "users")  # likewise


@inlined
def saturate(value: float, half_saturation: float) -> np.float32:
    return np.float32(value) / (np.float32(value) + np.float32(half_saturation))


@hook(Phase.PREPARE)
def compute_scales(state: SimulationState) -> None:
    totals, scales = state.totals, state.scales
    scales.per_impression = safe_divide(totals.creators, totals.impressions)
    scales.per_exposure = safe_divide(totals.creators, totals.exposure)
    scales.per_creator = 1.0 / totals.creators
    scales.engagements = safe_divide(state.evidence.engagements, state.evidence.expected)


# The item


@feature(half_saturation=24)
def age(state: SimulationState, reader: Record, candidate: Record) -> float:
    """Rounds since the item was created."""
    return state.totals.round - state.items[candidate.item].round


@feature(half_saturation=24)
def age_hours(state: SimulationState, reader: Record, candidate: Record) -> float:
    """Hours since the item was created, independent of the length of a round."""
    rounds = state.totals.round - state.items[candidate.item].round
    return rounds * (24 / state.settings.rounds_per_day)


@feature(half_saturation=2)
def popularity(state: SimulationState, reader: Record, candidate: Record) -> float:
    """The item's popularity."""
    return state.popularity[candidate.item]


@feature(half_saturation=10)
def impressions(state: SimulationState, reader: Record, candidate: Record) -> float:
    """The item's impressions."""
    return state.items[candidate.item].impressions


# Its creator


@feature(half_saturation=20)
def followers(state: SimulationState, reader: Record, candidate: Record) -> float:
    """The creator's current follower count."""
    return state.users[candidate.creator].followers


@feature(half_saturation=_ENGAGEMENT_RATE_HALF, is_prescaled=True)
def engagement_rate(state: SimulationState, reader: Record, candidate: Record) -> float:
    """The likes, comments and shares that the creator has received, divided by impressions + 1."""
    half_value = _ENGAGEMENT_RATE_HALF * (state.impressions[candidate.creator] + 1)
    return saturate(state.users[candidate.creator].engagements, half_value)


@feature(half_saturation=1, requires=[compute_scales])
def exposure(state: SimulationState, reader: Record, candidate: Record) -> float:
    """The creator's impression count (without position weights), relative to the creator mean."""
    return state.impressions[candidate.creator] * state.scales.per_impression


@feature(half_saturation=None, requires=[compute_scales])
def exposure_percentile(state: SimulationState, reader: Record, candidate: Record) -> float:
    """The fraction of creators with an equal or lower impression count."""
    above = state.creators_above[state.impressions[candidate.creator]]
    return (state.totals.creators - above) * state.scales.per_creator


@feature(half_saturation=1, requires=[compute_scales])
def weighted_exposure(state: SimulationState, reader: Record, candidate: Record) -> float:
    """The creator's exposure (impressions weighted by position), relative to the creator mean."""
    return state.exposure[candidate.creator] * state.scales.per_exposure


@feature(half_saturation=1)
def recent_exposure(state: SimulationState, reader: Record, candidate: Record) -> float:
    """An exponential moving average of the creator's exposure, where 1 is an equal share."""
    return state.users[candidate.creator].recent_exposure


@feature(half_saturation=10)
def contents_created(state: SimulationState, reader: Record, candidate: Record) -> float:
    """The number of items that the creator has created so far."""
    return state.users[candidate.creator].item_count


@hook(Phase.PREPARE)
def compute_group_exposure(state: SimulationState) -> None:
    joined = 0
    for index in range(len(state.groups)):
        joined += state.groups[index].members
    per_mean_member = safe_divide(joined, state.totals.exposure)
    for index in range(len(state.groups)):
        group = state.groups[index]
        state.group_exposure[index] = saturate(group.exposure * per_mean_member, group.members)


@feature(half_saturation=1, requires=[compute_group_exposure], is_prescaled=True)
def group_exposure(state: SimulationState, reader: Record, candidate: Record) -> float:
    """Exposure per member of the creator's group, relative to that of all users."""
    return state.group_exposure[state.users[candidate.creator].group]


# The reader and the item


@feature(half_saturation=None)
def followed(state: SimulationState, reader: Record, candidate: Record) -> float:
    """1 if the reader follows the creator."""
    return candidate.followed


@feature(half_saturation=None, requires=[build_timeline])
def shared(state: SimulationState, reader: Record, candidate: Record) -> float:
    """1 if a user whom the reader follows shared the item."""
    return np.int32(state.items[candidate.item].shared_to == reader.session)  # type: ignore[return-value]


@feature(half_saturation=None)
def topic_similarity(state: SimulationState, reader: Record, candidate: Record) -> float:
    """The Jaccard similarity of the reader's interests and the item's one topic."""
    return candidate.interesting * (1.0 / state.interests.shape[1])


@feature(half_saturation=None)
def already_shown(state: SimulationState, reader: Record, candidate: Record) -> float:
    """1 if the reader has been shown the item."""
    return candidate.shown


@feature(half_saturation=None, requires=[compute_scales])
def estimated_relevance(state: SimulationState, reader: Record, candidate: Record) -> float:
    """The platform's estimate of the item's relevance to the reader."""
    odds = estimate_quality_odds(state, state.scales.engagements, candidate)
    return compute_relevance(state, candidate, odds)


@hook(Phase.RECORD)
def count_affinities(state: SimulationState) -> None:
    for index in get_round_interactions(state):
        interaction = state.interactions[index]
        upcoming = state.interactions[min(index + 4, state.totals.interactions - 1)]
        prefetch(state.cells, state.affinities[max(upcoming.user, 0)].start)
        kind = interaction.kind
        if interaction.user != NONE and (kind == Act.LIKE or kind == Act.COMMENT):
            creator = state.item_creators[interaction.item]
            increment_count(state.cells, state.totals, state.affinities[interaction.user], creator)


@hook(Phase.ANNOTATE, requires=[count_affinities])
def look_up_affinities(state: SimulationState, reader: Record) -> None:
    history, counts = state.affinities[reader.user], state.affinity_to
    candidates = state.candidates[reader.row, : reader.candidate_count]
    if history.capacity > _LOOKUP_COST * len(candidates):
        for column in range(len(candidates)):
            creator = candidates[column].creator
            counts[creator] = get_count(state.cells, history, np.int64(creator))
        return
    for column in range(len(candidates)):
        counts[candidates[column].creator] = 0
    cells = state.cells[history.start : history.start + history.capacity]
    for index in range(len(cells)):
        counts[cells[index].key] = cells[index].count
    counts[0] = get_count(state.cells, history, 0)  # empty cells (key 0) overwrote it


@feature(half_saturation=2, requires=[look_up_affinities])
def affinity(state: SimulationState, reader: Record, candidate: Record) -> float:
    """The reader's likes of and comments on this creator's items."""
    return state.affinity_to[candidate.creator]


@hook(Phase.ANNOTATE, requires=[count_colikes])
def count_similar_followers(state: SimulationState, reader: Record) -> None:
    neighbours, length = get_neighbours(state, reader.user), 0
    for rank in range(len(neighbours) if state.is_large else 0):
        start = state.users[unpack_neighbour(neighbours[rank])].follows_start
        prefetch(state.follows, start)
        prefetch(state.follows, start + LANES)
    for rank in range(len(neighbours)):
        neighbour = state.users[unpack_neighbour(neighbours[rank])]
        # Most lists fit one iteration, so this loop's branch is well predicted.
        for start in range(0, neighbour.following, 2 * LANES):
            for offset in (start, start + LANES):
                block = load(state.follows, neighbour.follows_start + offset)
                store(state.neighbour_follows, length + offset, block)
        length += neighbour.following
    candidates = state.candidates[reader.row, : reader.candidate_count]
    counts = state.similar_followers
    for column in range(len(candidates)):
        counts[candidates[column].creator] = 0
    for index in range(length):
        counts[state.neighbour_follows[index]] += 1


declare_table(
    "neighbour_follows",
    "i4",
    lambda sizes: sizes.follows + 2 * LANES,
    used_by=count_similar_followers,
)


@feature(half_saturation=2, requires=[count_similar_followers])
def similar_followers(state: SimulationState, reader: Record, candidate: Record) -> float:
    """The reader's similar users who follow the creator."""
    return state.similar_followers[candidate.creator]
