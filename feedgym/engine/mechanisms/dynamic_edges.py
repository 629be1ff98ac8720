from feedgym.engine.lowlevel.jit import Record, inlined
from feedgym.engine.lowlevel.rng import Stream, draw_uniform
from feedgym.engine.state.constants import Act
from feedgym.engine.state.hooks import Phase
from feedgym.engine.state.mechanism import Mechanism
from feedgym.engine.state.simulation_state import SimulationState
from feedgym.utils.fields import probability_field, setting_field


class DynamicEdges(Mechanism):
    """A dislike may remove a follow edge; a like, comment or share may add one."""

    follow_probability: float = probability_field(0.0, "Follow probability per engagement")
    unfollow_probability: float = probability_field(0.0, "Unfollow probability per dislike")
    max_new_follows: int = setting_field(
        50, "Maximum net new follows of a user", "follow_probability", ge=0
    )


@DynamicEdges.hook(Phase.RECORD, when=lambda s: s.follow_probability or s.unfollow_probability)
def update_edges(state: SimulationState) -> None:
    follow_rate = state.settings.follow_probability
    unfollow_rate = state.settings.unfollow_probability
    for row in range(state.totals.readers):
        reader, count = state.readers[row], 0
        for position in range(reader.length):
            slot = state.slots[row, position]
            if slot.kind != Act.NOTHING:
                follows = slot.kind != Act.DISLIKE
                probability = follow_rate if follows else unfollow_rate
                if draw_uniform(reader.key, Stream.EDGE, count) < probability:
                    _set_edge(state, state.users[reader.user], slot.creator, follows)
                count += 1


@inlined
def _set_edge(state: SimulationState, user: Record, creator: int, follows: bool) -> None:
    index, end = user.follows_start + 0, user.follows_start + user.following
    while index < end and state.follows[index] != creator:
        index += 1
    if not follows and index < end:
        state.follows[index] = state.follows[end - 1]
        user.following -= 1
        state.users[creator].followers -= 1
    elif follows and index == end and user.following < user.max_following:
        state.follows[end] = creator
        user.following += 1
        state.users[creator].followers += 1
