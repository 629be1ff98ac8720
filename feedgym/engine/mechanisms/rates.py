import math

import numpy as np

from feedgym.engine.lowlevel.rng import Stream, draw_integer, draw_uniform, make_stream
from feedgym.engine.stages.activate import get_session_key
from feedgym.engine.stages.population import get_user_key
from feedgym.engine.state.constants import Act
from feedgym.engine.state.hooks import Phase
from feedgym.engine.state.mechanism import Mechanism
from feedgym.engine.state.simulation_state import SimulationState, Sizes, declare_table
from feedgym.engine.state.tables import get_round_sessions
from feedgym.utils.array_types import Array
from feedgym.utils.fields import Precondition, setting_field

LURKS, WRITING = make_stream("lurks"), make_stream("writing")


class Rates(Mechanism):
    """Users have individual posting rates, and lurkers never post.

    On average, `post_probability` remains the share of sessions that are posts.
    """

    lurker_share: float = setting_field(0.0, "Share of users who never post", ge=0, lt=1)
    writing_sigma: float | None = setting_field(
        None, "Standard deviation of log posting rates; unset, they follow activity", ge=0, le=5
    )
    casual_share: float = setting_field(
        0.0,
        "Share of users who post at one low rate, outside that distribution",
        Precondition("writing_sigma", lambda settings: settings.writing_sigma is not None),
        ge=0,
        lt=1,
    )
    casual_post_share: float = setting_field(
        0.3, "Casual users' share of the posts", "casual_share", gt=0, lt=1
    )


def _has_individual_rates(settings: Rates) -> bool:
    return bool(settings.lurker_share) or settings.writing_sigma is not None


def _compute_log_rates(sizes: Sizes) -> Array:
    """Return evenly spaced quantiles: with random draws, the distribution would vary by seed."""
    settings = sizes.settings
    if settings.writing_sigma is None:
        return np.full(sizes.users, math.nan)
    from scipy.special import ndtri

    casuals = min(round(settings.casual_share * sizes.users), sizes.users - 1)
    regulars = sizes.users - casuals
    rates = settings.writing_sigma * ndtri((np.arange(regulars) + 0.5) / regulars)
    odds = settings.casual_post_share / (1 - settings.casual_post_share)
    casual_rate = math.log(odds * np.exp(rates).sum() / max(casuals, 1))
    return np.concatenate([rates, np.full(casuals, casual_rate)])


declare_table("log_post_rates", "f8", "users", start=_compute_log_rates)
declare_table("post_probabilities", "f8", "users")  # per session; 0 for a lurker


@Rates.hook(Phase.START, when=_has_individual_rates)
def draw_post_rates(state: SimulationState) -> None:
    """Convert each user's activity from a reading rate to a rate of reading plus posting."""
    settings, rates = state.settings, state.post_probabilities
    log_rates, read_sum, post_sum = state.log_post_rates, 0.0, 0.0
    for index in range(1, len(log_rates)):
        other = draw_integer(state.totals.key, WRITING, index, index + 1)
        log_rates[index], log_rates[other] = log_rates[other], log_rates[index]
    for index in range(len(state.users)):
        key, reading = get_user_key(state, index), state.users[index].activity
        rate = math.exp(log_rates[index])
        rates[index] = reading if math.isnan(rate) else rate
        rates[index] *= draw_uniform(key, LURKS, 0) >= settings.lurker_share
        read_sum, post_sum = read_sum + reading, post_sum + rates[index]
    for index in range(len(state.users)):
        user = state.users[index]
        posts = settings.post_probability * rates[index] * read_sum / max(post_sum, 1e-300)
        # The floor keeps a lurker's weight above zero when post_probability is 1.
        user.activity = posts + max(1 - settings.post_probability, 1e-9) * user.activity
        state.post_probabilities[index] = posts / user.activity


@Rates.hook(Phase.INTENT, when=_has_individual_rates)
def draw_individual_intents(state: SimulationState) -> None:
    settings = state.settings
    comments = settings.comment_probability / max(1 - settings.post_probability, 1e-9)
    for index in get_round_sessions(state):
        session = state.sessions[index]
        posts = state.post_probabilities[session.user]
        draw = draw_uniform(get_session_key(state, session.user), Stream.INTENT, 0)
        may_comment = posts > 0 or not settings.comments_are_items
        commenting = may_comment and draw < posts + (1 - posts) * comments
        session.kind = Act.POST if draw < posts else Act.COMMENT if commenting else Act.REACT
