import math

from feedgym.engine.lowlevel.concentration import safe_divide
from feedgym.engine.lowlevel.rng import Stream, draw_uniform
from feedgym.engine.stages.activate import get_session_key
from feedgym.engine.state.constants import Act
from feedgym.engine.state.hooks import Phase
from feedgym.engine.state.mechanism import Mechanism
from feedgym.engine.state.registry import metric
from feedgym.engine.state.simulation_state import SimulationState, declare_table
from feedgym.engine.state.tables import get_round_sessions
from feedgym.utils.fields import probability_field, setting_field


class CreatorChurn(Mechanism):
    """At the end of each day, a creator's recent exposure sets the motivation to create items."""

    creator_churn: bool = setting_field(False, "Whether low exposure makes creators post less")
    motivation_scale: float = setting_field(
        0.4, "Recent exposure that gives 63% motivation", "creator_churn", gt=0
    )
    dormancy_threshold: float = setting_field(
        0.1, "Recent exposure below which a creator is dormant", "creator_churn", ge=0
    )
    comeback_probability: float = probability_field(
        0.05, "Probability that a dormant creator still creates an item", "creator_churn"
    )


declare_table("motivation", "f8", "users", start=1.0)  # hidden: P(an intended item is created)
declare_table("dormant", "?", "users")  # hidden
declare_table("dormant_count", "i8", 1)


@CreatorChurn.hook(Phase.INTENT, when="creator_churn")
def abandon_items(state: SimulationState) -> None:
    """An abandoned post becomes Act.NOTHING, and an abandoned comment Act.REACT."""
    for index in get_round_sessions(state):
        session = state.sessions[index]
        is_comment = session.kind == Act.COMMENT and state.settings.comments_are_items
        draw = draw_uniform(get_session_key(state, session.user), Stream.MOTIVATION, 0)
        if (session.kind == Act.POST or is_comment) and draw >= state.motivation[session.user]:
            session.abandoned = session.kind
            session.kind = Act.REACT if is_comment else Act.NOTHING


@CreatorChurn.hook(Phase.RECORD, when="creator_churn")
def count_abandoned_items(state: SimulationState) -> None:
    """A comment counts as abandoned only if its reader selected an item to comment on."""
    row = 0
    for index in get_round_sessions(state):
        session = state.sessions[index]
        has_read = row < state.totals.readers and state.readers[row].session == index
        has_target = has_read and state.readers[row].has_target
        kind = session.abandoned
        abandoned = kind == Act.POST or (kind == Act.COMMENT and has_target)
        state.users[session.user].unwritten += abandoned
        state.totals.unwritten += abandoned
        row += has_read


@CreatorChurn.hook(Phase.END_OF_DAY, when="creator_churn")
def update_motivation(state: SimulationState) -> None:
    settings, dormant_count = state.settings, 0
    for index in range(len(state.users)):
        user = state.users[index]
        if user.item_count:
            state.dormant[index] = dormant = user.recent_exposure < settings.dormancy_threshold
            motivation = 1.0 - math.exp(-user.recent_exposure / settings.motivation_scale)
            state.motivation[index] = max(motivation * (not dormant), settings.comeback_probability)
            dormant_count += dormant
    state.dormant_count[0] = dormant_count


@metric()
def active_creators(state: SimulationState) -> float:
    """The share of creators who are not dormant."""
    return safe_divide(state.totals.creators - state.dormant_count[0], state.totals.creators)
