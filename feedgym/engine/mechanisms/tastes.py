import math

from feedgym.engine.lowlevel.jit import Record
from feedgym.engine.lowlevel.rng import derive_key, draw_normal, make_stream
from feedgym.engine.stages.population import get_user_key
from feedgym.engine.state.hooks import Phase
from feedgym.engine.state.mechanism import Mechanism
from feedgym.engine.state.simulation_state import SimulationState, declare_table
from feedgym.utils.fields import setting_field

TASTE = make_stream("taste")


class Tastes(Mechanism):
    """Each user has a latent taste vector, and prefers creators by cosine similarity.

    `estimated_relevance` excludes this effect, and collaborative filtering can learn it.
    """

    taste_dimensions: int = setting_field(0, "Latent taste dimensions; 0 for none", ge=0, le=64)
    taste_bonus: float = setting_field(
        2.0, "Log odds per unit of cosine similarity", "taste_dimensions", ge=0, le=20
    )


declare_table("tastes", "f8", "users", "taste_dimensions")  # hidden: unit vectors


@Tastes.hook(Phase.START, when="taste_dimensions")
def draw_tastes(state: SimulationState) -> None:
    for user in range(len(state.users)):
        taste, squares = state.tastes[user], 0.0
        for axis in range(len(taste)):
            taste[axis] = draw_normal(derive_key(get_user_key(state, user), TASTE, axis), TASTE)
            squares += taste[axis] * taste[axis]
        for axis in range(len(taste)):
            taste[axis] /= math.sqrt(squares)


@Tastes.hook(Phase.RELEVANCE, when="taste_dimensions")
def apply_taste_similarity(state: SimulationState, reader: Record) -> None:
    taste = state.tastes[reader.user]
    for position in range(reader.length):
        slot, cosine = state.slots[reader.row, position], 0.0
        for axis in range(len(taste)):
            cosine += taste[axis] * state.tastes[slot.creator, axis]
        slot.hidden_odds *= math.exp(state.settings.taste_bonus * cosine)
