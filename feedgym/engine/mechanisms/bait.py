import numpy as np

from feedgym.engine.lowlevel.jit import Record
from feedgym.engine.lowlevel.rng import draw_uniform, make_stream
from feedgym.engine.stages.activate import get_session_key
from feedgym.engine.state.hooks import Phase
from feedgym.engine.state.mechanism import Mechanism
from feedgym.engine.state.registry import feature
from feedgym.engine.state.simulation_state import SimulationState, declare_table, make_record_dtype
from feedgym.utils.fields import Precondition, probability_field

BAIT = make_stream("bait")
_HARMFUL = Precondition("bait_share and reader_churn", lambda s: s.bait_share and s.reader_churn)


class Bait(Mechanism):
    """Clickbait is more relevant than other items, but each examination lowers satisfaction.

    The platform observes which items are clickbait, and its relevance estimate includes the effect.
    Each day, creators' clickbait rates move toward clickbait's share of that day's exposure.
    """

    bait_share: float = probability_field(0.0, "Initial probability that an item is clickbait")
    plain_appeal: float = probability_field(0.5, "Relevance factor of non-clickbait", "bait_share")
    bait_harm: float = probability_field(
        0.1, "Satisfaction lost per examined clickbait, as a share", _HARMFUL
    )
    imitation_rate: float = probability_field(0.1, "Daily step of clickbait rates", "bait_share")


declare_table("is_bait", "?", "sessions")  # by item
declare_table("bait_rate", "f8", "users", start=lambda sizes: sizes.settings.bait_share)  # hidden
declare_table("exposure_today", make_record_dtype(bait="f8", total="f8"))


@Bait.hook(Phase.PUBLISH, when="bait_share")
def draw_bait_flags(state: SimulationState) -> None:
    for item in range(state.totals.first_new, state.totals.items):
        creator = state.item_creators[item]
        draw = draw_uniform(get_session_key(state, creator), BAIT, 0)
        state.is_bait[item] = draw < state.bait_rate[creator]


@Bait.hook(Phase.ANNOTATE, when="bait_share")
def scale_non_bait_relevance(state: SimulationState, reader: Record) -> None:
    candidates = state.candidates[reader.row]
    for column in range(reader.candidate_count):
        is_bait = state.is_bait[candidates[column].item]
        candidates[column].freshness *= 1.0 if is_bait else state.settings.plain_appeal


@Bait.hook(Phase.RECORD, when="bait_share")
def apply_bait_satisfaction_penalty(state: SimulationState) -> None:
    harm, today = state.settings.bait_harm * state.settings.reader_churn, state.exposure_today
    for row in range(state.totals.readers):
        reader = state.readers[row]
        for position in range(reader.length):
            slot, weight = state.slots[row, position], state.position_weights[position]
            is_bait = state.is_bait[slot.item]
            today.total += weight
            today.bait += weight * is_bait
            loss = harm * state.satisfaction[reader.user] * (is_bait and slot.examined)
            state.satisfaction[reader.user] -= loss
            state.total_satisfaction[0] -= loss


@Bait.hook(Phase.END_OF_DAY, when="bait_share")
def update_bait_rates(state: SimulationState) -> None:
    today, rates = state.exposure_today, state.bait_rate
    for user in range(len(rates) if today.total else 0):
        rates[user] += state.settings.imitation_rate * (today.bait / today.total - rates[user])
    today.bait = today.total = 0.0


@feature(half_saturation=None)
def bait(state: SimulationState, reader: Record, candidate: Record) -> float:
    """1 if the item is clickbait."""
    return np.float32(state.is_bait[candidate.item])  # type: ignore[return-value]
