"""Each user's fixed traits."""

import math

from feedgym.engine.lowlevel.handles import get_state
from feedgym.engine.lowlevel.jit import inlined, kernel
from feedgym.engine.lowlevel.rng import Stream, derive_key, draw_integer, draw_normal, draw_uniform
from feedgym.engine.stages.activate import build_weight_tree
from feedgym.engine.state.hooks import Phase, run_hooks
from feedgym.engine.state.simulation_state import SimulationState, Sizes, declare_table
from feedgym.utils.array_types import Array


def _compute_base_log_odds(sizes: Sizes) -> float:
    """Return the log odds of an average item's relevance to a non-follower."""
    settings = sizes.settings
    return settings.relevance_bias + settings.topic_bonus * settings.n_interests / settings.n_topics


declare_table("base_log_odds", "f8", start=_compute_base_log_odds)
declare_table("given_quality", "f8", "users", start=math.nan)  # by the setting `users`


@inlined
def get_user_key(state: SimulationState, user: int) -> int:
    """Return the key of all per-episode draws for `user`."""
    return derive_key(state.totals.key, Stream.INTERESTS, user)


@kernel
def draw_traits(address: int) -> None:
    state = get_state(address)
    settings = state.settings
    for index in range(len(state.users)):
        user, key = state.users[index], get_user_key(state, index)
        user.activity = math.exp(settings.activity_sigma * draw_normal(key, Stream.ACTIVITY))
        user.quality = settings.author_quality_sigma * draw_normal(key, Stream.QUALITY)
        _draw_interests(state, key, user.group, state.interests[index])


@kernel
def finalize_traits(address: int) -> None:
    """Run the mechanisms' hooks on the traits, then compute the derived values."""
    state = get_state(address)
    run_hooks(state, Phase.START)
    for index in range(len(state.users)):
        user = state.users[index]
        if not math.isnan(state.given_quality[index]):
            user.quality = state.given_quality[index]
        user.merit = 1.0 / (1.0 + math.exp(-(state.base_log_odds + user.quality)))
    build_weight_tree(state)


@inlined
def _draw_interests(state: SimulationState, key: int, group: int, interests: Array) -> None:
    """Topics are assigned to groups round-robin, and a group's own have a higher weight."""
    settings, count, attempt = state.settings, 0, 0
    group_count = min(len(state.groups), settings.n_topics)
    while count < len(interests):
        attempt += 1
        topic = draw_integer(key, Stream.TOPIC, attempt, settings.n_topics)
        accepted = topic % group_count == group % group_count
        accepted |= draw_uniform(key, Stream.INTERESTS, attempt) * settings.home_topic_weight < 1.0
        for earlier in range(count):
            accepted &= interests[earlier] != topic
        if accepted:
            interests[count] = topic
            count += 1
