import math
from typing import Any

from feedgym.engine.lowlevel.jit import Record, inlined
from feedgym.engine.lowlevel.rng import draw_uniform, make_stream
from feedgym.engine.stages.population import get_user_key
from feedgym.engine.state.constants import NONE, Act
from feedgym.engine.state.hooks import Phase
from feedgym.engine.state.mechanism import Mechanism
from feedgym.engine.state.registry import feature
from feedgym.engine.state.simulation_state import SimulationState, declare_table
from feedgym.engine.state.tables import get_round_sessions
from feedgym.utils.fields import probability_field, setting_field

JOINS, LEAVES, QUITS = map(make_stream, ("joins", "leaves", "quits"))


class Turnover(Mechanism):
    """Users join late, leave after a random lifetime, or quit earlier while dormant.

    `n_users` counts all who ever join, and a non-member's session is skipped. Quitting is caused by
    the policy, so users who quit still count: as absent readers, and as creators who abandon items.
    """

    newcomer_share: float = setting_field(0.0, "Share of users who join after day 0", ge=0, lt=1)
    joining_days: int = setting_field(
        60, "Days over which newcomers join uniformly", "newcomer_share", ge=1, le=10**6
    )
    lifetime_days: float | None = setting_field(None, "Mean user lifetime; unset, infinite", gt=0)
    newcomer_stay_days: float | None = setting_field(
        None, "A newcomer's mean lifetime; unset, `lifetime_days`", "newcomer_share", gt=0
    )
    quit_probability: float = probability_field(
        0.0, "Daily probability that a dormant creator quits", "creator_churn"
    )


def _has_turnover(settings: Any) -> bool:
    leaving = settings.lifetime_days or settings.quit_probability
    return bool(settings.newcomer_share or leaving or settings.users)


declare_table("joining_day", "i4", "users", start=NONE)  # NONE or 0 for the initial users
declare_table("leaving_day", "f8", "users", start=math.inf)  # hidden
declare_table("has_quit", "?", "users")  # hidden


@inlined
def _get_day(state: SimulationState) -> int:
    """Return the day, clamped to 0: no user joins or leaves in the warm-up."""
    return max(0, state.totals.round // state.settings.rounds_per_day)


@inlined
def _is_member(state: SimulationState, user: int, day: int) -> bool:
    return state.joining_day[user] <= day <= state.leaving_day[user]


@inlined
def _count_members(state: SimulationState) -> None:
    totals, day = state.totals, _get_day(state)
    totals.members = totals.present = 0
    state.total_satisfaction[0] = 0.0
    for index in range(len(state.groups)):
        state.groups[index].members = 0
    for user in range(len(state.users)):
        member = _is_member(state, user, day)
        present = member and not state.has_quit[user]
        state.groups[state.users[user].group].members += state.joining_day[user] <= day
        totals.members += member
        totals.present += present
        state.total_satisfaction[0] += present * state.satisfaction[user]


@Turnover.hook(Phase.START, when=_has_turnover)
def draw_lifetimes(state: SimulationState) -> None:
    settings = state.settings
    for user in range(len(state.users)):
        key = get_user_key(state, user)
        if state.joining_day[user] == NONE:  # and not given by the setting `users`
            is_newcomer = draw_uniform(key, JOINS, 0) < settings.newcomer_share
            day = 1 + int(draw_uniform(key, JOINS, 1) * settings.joining_days)
            state.joining_day[user] = day * is_newcomer
        is_override = state.joining_day[user] > 0 and not math.isnan(settings.newcomer_stay_days)
        mean_lifetime = settings.newcomer_stay_days if is_override else settings.lifetime_days
        if not math.isnan(mean_lifetime):
            lifetime = -mean_lifetime * math.log(1.0 - draw_uniform(key, LEAVES, 0))
            state.leaving_day[user] = state.joining_day[user] + lifetime
    _count_members(state)


@Turnover.hook(Phase.INTENT, when=_has_turnover)
def skip_absent_users(state: SimulationState) -> None:
    day = _get_day(state)
    for index in get_round_sessions(state):
        session = state.sessions[index]
        if not _is_member(state, session.user, day):
            session.kind = session.abandoned = Act.NOTHING
        elif state.has_quit[session.user]:
            session.is_absent = True
            if session.kind == Act.POST:
                session.kind, session.abandoned = Act.NOTHING, Act.POST


@Turnover.hook(Phase.END_OF_DAY, when=_has_turnover)
def update_churned_users(state: SimulationState) -> None:
    day = _get_day(state)
    for user in range(len(state.users) if day else 0):
        if state.dormant[user]:
            draw = draw_uniform(get_user_key(state, user), QUITS, day)
            state.has_quit[user] |= draw < state.settings.quit_probability
        elif state.has_quit[user]:  # regardless of their remaining items' exposure
            state.dormant[user] = True
            state.dormant_count[0] += 1
    _count_members(state)


@feature(half_saturation=7)
def tenure(state: SimulationState, reader: Record, candidate: Record) -> float:
    """Days since the creator joined, or since the warm-up began."""
    joined = state.joining_day[candidate.creator]
    since = joined if joined > 0 else -state.settings.warm_up_days
    return state.totals.round / state.settings.rounds_per_day - since
