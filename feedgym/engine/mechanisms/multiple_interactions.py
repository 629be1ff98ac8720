import math

from feedgym.engine.lowlevel.jit import Record, inlined
from feedgym.engine.lowlevel.rng import Stream, derive_key, draw_normal, draw_uniform, make_stream
from feedgym.engine.mechanisms.attention import draw_appeal
from feedgym.engine.stages.population import get_user_key
from feedgym.engine.state.constants import Act
from feedgym.engine.state.hooks import Phase
from feedgym.engine.state.mechanism import Mechanism
from feedgym.engine.state.simulation_state import SimulationState, declare_table, make_record_dtype
from feedgym.utils.fields import probability_field, setting_field

MIX = make_stream("reaction mix")
_ON = "several_reactions"


class MultipleInteractions(Mechanism):
    """Every examined item may receive a like, a comment, a share or a dislike.

    Each type has its own probability, which varies between creators.
    """

    several_reactions: bool = setting_field(False, "Whether a feed can get several interactions")
    like_rate: float = probability_field(0.5, "Like rate of appealing items", _ON)
    comment_rate: float = probability_field(0.05, "Comment rate of appealing items", _ON)
    share_rate: float = probability_field(0.1, "Share rate of appealing items", _ON)
    dislike_rate: float = probability_field(0.002, "Dislike rate of unappealing items", _ON)
    reaction_sigma: float = setting_field(
        0.0, "Standard deviation of log comment, share and dislike rates", _ON, ge=0, le=3
    )


# Hidden. The first three are cumulative: an appealing item is shared if comment <= draw < share.
declare_table(
    "interaction_thresholds",
    make_record_dtype(like="f4", comment="f4", share="f4", dislike="f4"),
    "users",
)


@inlined
def _draw_factor(key: int, sigma: float, index: int) -> float:
    return math.exp(sigma * draw_normal(derive_key(key, MIX, index), MIX))


@MultipleInteractions.hook(Phase.START, when=_ON)
def draw_interaction_rates(state: SimulationState) -> None:
    settings, sigma = state.settings, state.settings.reaction_sigma
    for user in range(len(state.users)):
        key, rates = get_user_key(state, user), state.interaction_thresholds[user]
        comment = settings.comment_rate * _draw_factor(key, sigma, 0)
        share = settings.share_rate * _draw_factor(key, sigma, 1)
        rates.dislike = settings.dislike_rate * _draw_factor(key, sigma, 2)
        total = max(1.0, settings.like_rate + comment + share)
        rates.like = settings.like_rate / total
        rates.comment = (settings.like_rate + comment) / total
        rates.share = (settings.like_rate + comment + share) / total


@MultipleInteractions.hook(Phase.RESPOND, when=_ON)
def draw_interactions(state: SimulationState, reader: Record) -> None:
    for position in range(reader.length):
        slot = state.slots[reader.row, position]
        if not slot.examined:
            continue
        rates = state.interaction_thresholds[slot.creator]
        draw = draw_uniform(reader.key, Stream.INTERACTION, position)
        if not draw_appeal(reader, state.slots[reader.row], position):
            slot.kind = Act.DISLIKE if draw < rates.dislike else Act.NOTHING
        elif draw < rates.like:
            slot.kind = Act.LIKE
        elif draw < rates.share:
            slot.kind = Act.COMMENT if draw < rates.comment else Act.SHARE
