import math

from feedgym.engine.lowlevel.jit import inlined
from feedgym.engine.lowlevel.rng import draw_uniform, make_stream
from feedgym.engine.stages.activate import get_session_key
from feedgym.engine.stages.population import get_user_key
from feedgym.engine.state.hooks import Phase
from feedgym.engine.state.mechanism import Mechanism
from feedgym.engine.state.simulation_state import SimulationState
from feedgym.utils.fields import setting_field

TAIL = make_stream("quality tail")


class Quality(Mechanism):
    """Heavy-tailed quality of creators and items, correlated with activity and followers.

    Quality is in log odds, so an exponential term gives the odds a Pareto tail.
    """

    author_quality_tail: float = setting_field(
        0.0, "Scale of an exponential term in creators' quality", ge=0, le=5
    )
    item_quality_tail: float = setting_field(
        0.0, "Scale of an exponential term in items' quality", ge=0, le=5
    )
    quality_per_activity: float = setting_field(
        0.0, "Quality gained per unit of log activity", ge=-5, le=5
    )
    quality_per_followers: float = setting_field(
        0.0, "Quality gained per unit of log(1 + followers)", ge=-5, le=5
    )


@inlined
def _draw_centred_exponential(key: int) -> float:
    return -math.log(1.0 - draw_uniform(key, TAIL, 0)) - 1.0


@Quality.hook(
    Phase.START,
    when=lambda s: s.author_quality_tail or s.quality_per_activity or s.quality_per_followers,
)
def adjust_creator_quality(state: SimulationState) -> None:
    """The mean quality is preserved."""
    settings, users, total_gain = state.settings, state.users, 0.0
    for index in range(len(users)):
        user = users[index]
        gain = settings.quality_per_activity * math.log(user.activity)
        gain += settings.quality_per_followers * math.log1p(user.followers)
        tail = settings.author_quality_tail * _draw_centred_exponential(get_user_key(state, index))
        user.quality += gain + tail
        total_gain += gain
    for index in range(len(users)):
        users[index].quality -= total_gain / len(users)


@Quality.hook(Phase.PUBLISH, when="item_quality_tail")
def adjust_item_quality(state: SimulationState) -> None:
    for index in range(state.totals.first_new, state.totals.items):
        item = state.items[index]
        tail = _draw_centred_exponential(get_session_key(state, state.item_creators[index]))
        item.quality_odds *= math.exp(state.settings.item_quality_tail * tail)
