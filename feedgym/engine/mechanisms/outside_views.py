import math

from feedgym.engine.lowlevel.rng import draw_uniform, make_stream
from feedgym.engine.stages.activate import get_round_key
from feedgym.engine.stages.record import append_interaction
from feedgym.engine.state.constants import NONE, Act
from feedgym.engine.state.hooks import Phase
from feedgym.engine.state.mechanism import Mechanism
from feedgym.engine.state.simulation_state import SimulationState
from feedgym.engine.state.tables import get_round_sessions
from feedgym.utils.fields import setting_field

MAX_LIKES_PER_VIEW = 50
COUNT, AGE, LIKES = map(make_stream, ("outside count", "outside age", "outside likes"))


class OutsideViews(Mechanism):
    """Anonymous visitors, as from a search engine or a link, view and like items of any age.

    A view's expected likes equal the item's odds of relevance to a typical non-follower. They add
    to popularity, but count neither as impressions nor as engagement.
    """

    outside_views: float = setting_field(0.0, "Outside views per active user", ge=0, le=100)
    outside_age_hours: float = setting_field(
        24.0, "Median age of the items viewed (heavy-tailed)", "outside_views", gt=0, le=1e6
    )


@OutsideViews.hook(Phase.RECORD, when="outside_views")
def simulate_outside_views(state: SimulationState) -> None:
    settings, totals, key = state.settings, state.totals, get_round_key(state)
    elapsed_rounds = totals.round + settings.warm_up_days * settings.rounds_per_day
    items_per_hour = totals.items / max(elapsed_rounds, 1) * settings.rounds_per_day / 24
    base_odds = math.exp(state.base_log_odds)
    views = settings.outside_views * len(get_round_sessions(state)) + draw_uniform(key, COUNT, 0)
    for view in range(int(views)):
        draw = draw_uniform(key, AGE, view)
        newer_items = settings.outside_age_hours * draw / (1 - draw) * items_per_hour
        if newer_items < totals.items:  # otherwise it predates the first item
            item = totals.items - 1 - int(newer_items)
            mean_likes = min(base_odds * state.items[item].quality_odds, MAX_LIKES_PER_VIEW)
            for _ in range(int(mean_likes + draw_uniform(key, LIKES, view))):
                append_interaction(state, NONE, item, Act.LIKE.value)
