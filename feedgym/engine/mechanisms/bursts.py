import math

from feedgym.engine.lowlevel.jit import inlined
from feedgym.engine.lowlevel.rng import derive_key, draw_integer, draw_normal, make_stream
from feedgym.engine.stages.activate import build_weight_tree
from feedgym.engine.stages.population import get_user_key
from feedgym.engine.state.hooks import Phase
from feedgym.engine.state.mechanism import Mechanism
from feedgym.engine.state.simulation_state import SimulationState, declare_table
from feedgym.utils.fields import setting_field

PHASE, BURST = make_stream("phase"), make_stream("burst")


class Bursts(Mechanism):
    """Bursty activity: each user's activity is rescaled at random every `burst_days`."""

    burst_sigma: float = setting_field(
        0.0, "Standard deviation of a user's log activity across bursts", ge=0, le=3
    )
    burst_days: int = setting_field(3, "Length of a burst, in days", "burst_sigma", ge=1)


declare_table("base_activity", "f8", "users")


@inlined
def _scale_activity(state: SimulationState) -> None:
    """Bursts start on user-specific days. Each scales activity by a lognormal of mean 1."""
    settings, sigma = state.settings, state.settings.burst_sigma
    day = state.totals.round // settings.rounds_per_day
    for user in range(len(state.users)):
        key = get_user_key(state, user)
        burst = (day + draw_integer(key, PHASE, 0, settings.burst_days)) // settings.burst_days
        noise = draw_normal(derive_key(key, BURST, burst), BURST)
        scale = math.exp(sigma * noise - sigma * sigma / 2)
        state.users[user].activity = state.base_activity[user] * scale


@Bursts.hook(Phase.START, when="burst_sigma")
def initialize_bursts(state: SimulationState) -> None:
    for user in range(len(state.users)):
        state.base_activity[user] = state.users[user].activity
    _scale_activity(state)


@Bursts.hook(Phase.END_OF_DAY, when="burst_sigma")
def update_bursts(state: SimulationState) -> None:
    _scale_activity(state)
    build_weight_tree(state)
