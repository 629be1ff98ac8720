"""Features by interaction type: an item's counts, and the platform's estimated probabilities."""

from feedgym.engine.features.candidate import compute_scales, estimated_relevance
from feedgym.engine.lowlevel.concentration import safe_divide
from feedgym.engine.lowlevel.jit import Record, inlined
from feedgym.engine.state.constants import Act
from feedgym.engine.state.hooks import Phase, hook
from feedgym.engine.state.registry import feature
from feedgym.engine.state.simulation_state import SimulationState, declare_table

PRIOR_PSEUDOCOUNT = 10  # engagements that shrink a creator's rates to the base rates
COMMENT, LIKE, DISLIKE, SHARE = map(int, (Act.COMMENT, Act.LIKE, Act.DISLIKE, Act.SHARE))
EXAMINED = int(Act.NOTHING)  # this column counts examined slots, whatever the outcome

declare_table("creator_interactions", "i4", "users", len(Act))  # in feeds
declare_table("total_interactions", "i8", len(Act))  # in feeds
declare_table("base_rates", "f8", len(Act))  # per engagement; for dislikes, per examination


@feature(half_saturation=50)
def likes(state: SimulationState, reader: Record, candidate: Record) -> float:
    """The item's likes."""
    return state.item_counts[candidate.item].likes


@feature(half_saturation=50)
def dislikes(state: SimulationState, reader: Record, candidate: Record) -> float:
    """The item's dislikes."""
    return state.item_counts[candidate.item].dislikes


@feature(half_saturation=50)
def comments(state: SimulationState, reader: Record, candidate: Record) -> float:
    """The item's direct comments."""
    return state.item_counts[candidate.item].comments


@feature(half_saturation=50)
def shares(state: SimulationState, reader: Record, candidate: Record) -> float:
    """The item's shares."""
    return state.item_counts[candidate.item].shares


@hook(Phase.RECORD)
def count_interactions(state: SimulationState) -> None:
    overall = state.total_interactions
    for row in range(state.totals.readers):
        for position in range(state.readers[row].length):
            slot = state.slots[row, position]
            if slot.examined:
                state.creator_interactions[slot.creator, EXAMINED] += 1
                overall[EXAMINED] += 1
                state.creator_interactions[slot.creator, slot.kind] += slot.kind != EXAMINED
                overall[slot.kind] += slot.kind != EXAMINED
    for kind in (COMMENT, LIKE, SHARE):
        state.base_rates[kind] = (overall[kind] + 1) / (state.evidence.engagements + 3)
    state.base_rates[DISLIKE] = safe_divide(overall[DISLIKE], overall[EXAMINED])


@inlined
def _estimate_rate(state: SimulationState, reader: Record, candidate: Record, kind: int) -> float:
    """Return P(engagement) times the share of `kind` in the creator's engagements."""
    scale = state.scales.engagements if state.evidence.engagements else 1.0
    engagement = min(1.0, scale * estimated_relevance(state, reader, candidate))
    base_rate = state.base_rates[kind]
    prior = PRIOR_PSEUDOCOUNT + 1 / base_rate  # a rare type needs more evidence
    count = state.creator_interactions[candidate.creator, kind] + prior * base_rate
    return engagement * count / (state.users[candidate.creator].lifetime_engagements + prior)


@feature(half_saturation=None, requires=[compute_scales, count_interactions])
def estimated_like(state: SimulationState, reader: Record, candidate: Record) -> float:
    """The platform's estimate of the probability of a like, if the item is examined."""
    return _estimate_rate(state, reader, candidate, LIKE)


@feature(half_saturation=None, requires=[compute_scales, count_interactions])
def estimated_comment(state: SimulationState, reader: Record, candidate: Record) -> float:
    """The platform's estimate of the probability of a comment, if the item is examined."""
    return _estimate_rate(state, reader, candidate, COMMENT)


@feature(half_saturation=None, requires=[compute_scales, count_interactions])
def estimated_share(state: SimulationState, reader: Record, candidate: Record) -> float:
    """The platform's estimate of the probability of a share, if the item is examined."""
    return _estimate_rate(state, reader, candidate, SHARE)


@feature(half_saturation=None, requires=[count_interactions])
def estimated_dislike(state: SimulationState, reader: Record, candidate: Record) -> float:
    """The platform's estimate of the probability of a dislike, if the item is examined.

    It is the creator's dislikes per examination, shrunk to the base rate by a pseudocount of 1.
    """
    base_rate, counts = state.base_rates[DISLIKE], state.creator_interactions[candidate.creator]
    return base_rate * (counts[DISLIKE] + 1) / (counts[EXAMINED] * base_rate + 1)
