from feedgym.engine.lowlevel.jit import Record, Records, inlined
from feedgym.engine.lowlevel.rng import Stream, draw_uniform
from feedgym.engine.mechanisms.attention import draw_appeal
from feedgym.engine.state.constants import NONE, Act
from feedgym.engine.state.hooks import Phase
from feedgym.engine.state.mechanism import Mechanism
from feedgym.engine.state.simulation_state import SimulationState
from feedgym.utils.fields import Precondition, probability_field, setting_field

_ONE = Precondition("several_reactions=False", lambda settings: not settings.several_reactions)
_RANDOM = Precondition("relevance_response=False", lambda settings: not settings.relevance_response)
_LIKES = Precondition(
    f"{_ONE.description}, and post_probability + comment_probability below 1, so users can like",
    # If comments are items, an abandoned comment can become a like.
    lambda s: (
        _ONE.holds(s) and (s.comments_are_items or s.post_probability + s.comment_probability < 1)
    ),
)


class SingleInteraction(Mechanism):
    """A reader interacts with at most one examined item: any one, or one that appeals."""

    comment_probability: float = probability_field(0.5, "Probability of a comment session", _ONE)
    like_probability: float = probability_field(1 / 3, "Probability of a like, if random", _RANDOM)
    dislike_probability: float = probability_field(1 / 3, "Probability of a dislike", _ONE)
    share_probability: float = probability_field(0.0, "Probability that a like is a share", _LIKES)
    relevance_response: bool = setting_field(False, "Whether interactions depend on relevance")


@SingleInteraction.hook(Phase.RESPOND, when=_ONE.holds)
def draw_single_interaction(state: SimulationState, reader: Record) -> None:
    settings, slots = state.settings, state.slots[reader.row]
    draw = draw_uniform(reader.key, Stream.INTERACTION, 0)
    position = _select_slot(reader, slots, settings.relevance_response)
    if position == NONE:  # no item appealed, but one may be disliked
        position = _select_slot(reader, slots, False)
        dislike_rate = settings.dislike_probability
        if position != NONE and draw < dislike_rate * (1 - slots[position].relevance):
            slots[position].kind = Act.DISLIKE
        return
    reader.has_target = True
    if state.sessions[reader.session].kind == Act.COMMENT:
        slots[position].kind = Act.COMMENT
    elif settings.relevance_response or draw < settings.like_probability:
        shares = draw_uniform(reader.key, Stream.SHARE, 0) < settings.share_probability
        slots[position].kind = Act.SHARE if shares else Act.LIKE
    elif draw < settings.like_probability + settings.dislike_probability:
        slots[position].kind = Act.DISLIKE


@inlined
def _select_slot(reader: Record, slots: Records, must_appeal: bool) -> int:
    """Select one of the examined slots uniformly, by reservoir sampling."""
    selected, count = NONE, 0
    for position in range(reader.length):
        if slots[position].examined and (not must_appeal or draw_appeal(reader, slots, position)):
            count += 1
            if draw_uniform(reader.key, Stream.SELECTION, position) * count < 1.0:
                selected = position
    return selected
