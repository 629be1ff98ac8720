"""Build a scenario's initial state: the table sizes and their initial values."""

import dataclasses
import math

import numpy as np

from feedgym.config.scenario import Scenario
from feedgym.config.settings import Settings
from feedgym.data.network import Network, draw_groups, estimate_follow_count, generate_network
from feedgym.engine.lowlevel.jit import require_compiler
from feedgym.engine.mechanisms.outside_views import MAX_LIKES_PER_VIEW
from feedgym.engine.retrieval.similarity import count_colikes
from feedgym.engine.stages import random_graphs
from feedgym.engine.stages.population import draw_traits, finalize_traits
from feedgym.engine.state.constants import NEVER, NONE
from feedgym.engine.state.simulation_state import TABLES, SimulationState, Sizes, allocate_tables
from feedgym.engine.state.tables import CELL, INTERACTION, SLOT
from feedgym.simulation import hook_selection
from feedgym.simulation.observation import Layout, build_constant_blocks
from feedgym.utils import limits
from feedgym.utils.array_types import Array

# A co-like takes a cell. The mean load factor is below 1/2, growth abandons as many cells again,
# and the array exists twice while it is reallocated.
_BYTES_PER_COLIKE = 7 * CELL.itemsize


class SimulationBuilder:
    """What all episodes of a scenario share. The constructor rejects sizes above the limits."""

    def __init__(self, scenario: Scenario) -> None:
        require_compiler()
        self.scenario = scenario
        self.settings = settings = scenario.settings
        self.first_session = np.cumsum([0, *estimate_active_users(settings)], dtype=np.int64)
        rows = int(np.diff(self.first_session).max())
        columns = sum(scenario.pool_sizes.values())
        self.reserved_follows = min(settings.max_new_follows, settings.n_users - 1)
        self.reserved_follows *= settings.follow_probability > 0
        network = scenario.network
        follows = network.follow_count if network else estimate_follow_count(settings)
        sessions, features = int(self.first_session[-1]), scenario.feature_names
        feed_interactions = rows * (settings.feed_size if settings.several_reactions else 1)
        outside_likes = math.ceil(settings.outside_views * rows) * MAX_LIKES_PER_VIEW
        self.sizes = Sizes(
            settings,
            users=settings.n_users,
            groups=scenario.n_groups,
            follows=round(follows) + self.reserved_follows * settings.n_users,
            rounds=settings.warm_up_rounds + settings.rounds,
            sessions=sessions,
            live_items=min(settings.window * rows, sessions),
            rows=rows,
            columns=columns,
            generators=sum(map(bool, scenario.pool_sizes.values())),
            max_generator_size=max(scenario.pool_sizes.values()),
            features=len(features),
            feed_interactions=feed_interactions,
            interactions_per_round=feed_interactions + outside_likes,
            hooks=frozenset(hook.name for hook in hook_selection.select_hooks(scenario)),
        )
        limits.check_limit("follows", self.sizes.follows, limits.MAX_FOLLOWS)
        limits.check_limit("candidates for each reader", columns, limits.MAX_CANDIDATES)
        limits.check_limit("sessions", sessions, limits.MAX_SESSIONS)
        limits.check_memory(self.estimate_memory())
        k, neighbours = settings.feed_size, settings.neighbours
        constants = build_constant_blocks(scenario.pool_sizes, features, k, neighbours)
        self.layout = Layout(rows, len(features), constants, columns, k * settings.identities)

    def estimate_memory(self) -> dict[str, float]:
        """Return the peak bytes under the worst-case policy, by the settings that drive them."""
        settings, sizes = self.settings, self.sizes
        usage: dict[str, float] = dict.fromkeys(("users", "sessions", "rows", "other"), 0)
        for name, spec in TABLES.items():
            driver = spec.shape[0] if spec.shape and spec.shape[0] in usage else "other"
            usage[str(driver)] += sizes.count_bytes(name)
        feeds = sizes.sessions * (1 - settings.post_probability)
        per_candidate = 2 * (4 * sizes.features + 12 * settings.identities) + 16  # two copies
        observations = per_candidate * sizes.rows * sizes.columns
        slot_bytes = SLOT.itemsize * settings.feed_size * feeds
        return {
            "users (n_users)": usage["users"] + 250 * sizes.users,  # with like lists
            "follows and live items (topology, window)": usage["other"] + 8 * sizes.follows,
            "observations (n_users × pools)": usage["rows"] + observations,
            "history (n_users × days)": usage["sessions"] + 2 * INTERACTION.itemsize * feeds,
            "co-likes (recent_likers)": _BYTES_PER_COLIKE * self._estimate_colikes(feeds),
            "record_impressions": slot_bytes * settings.record_impressions,
        }

    def _estimate_colikes(self, feeds: float) -> float:
        """Co-likes peak when all users like the same items, which requires a popularity pool."""
        settings, pools = self.settings, self.scenario.pool_sizes
        if count_colikes.name not in self.sizes.hooks:
            return 0
        if settings.several_reactions:
            likes = feeds * settings.like_rate
        else:
            like_share = 1 - settings.post_probability - settings.comment_probability
            likes = self.sizes.sessions * like_share
            likes *= 1 if settings.relevance_response else settings.like_probability
        is_skewed = pools["popular"] or pools["followed_popular"] or self.scenario.custom_pools
        return min(2 * likes * (settings.recent_likers if is_skewed else 1), settings.n_users**2)

    def build_network(self, key: int) -> Network:
        scenario, population = self.scenario, self.scenario.population
        if scenario.network:
            return scenario.network
        ids = population.ids if population else np.arange(self.settings.n_users)
        if population and len(population.group_labels):
            groups, labels = population.impute_groups(key), population.group_labels
        else:
            groups, labels = draw_groups(self.settings, key), np.arange(scenario.n_groups)
        return generate_network(self.settings, key, ids, groups, labels)

    def build(self, network: Network, key: int) -> SimulationState:
        settings, n = self.settings, self.settings.n_users
        sizes, follows = self.sizes, network.follow_count + self.reserved_follows * n
        if follows != sizes.follows:  # for a generated graph, it was an estimate
            sizes = dataclasses.replace(sizes, follows=follows)
        state = SimulationState(allocate_tables(sizes))
        state.rounds["first_session"] = self.first_session
        state.totals["key"], state.totals["round"] = key, -settings.warm_up_rounds
        state.totals["members"] = state.totals["present"] = n
        state.groups["members"] = np.bincount(network.groups)
        state.exposure_gain[...] = (1 / state.exposure_decay - 1) / self._compute_even_share(state)
        self._fill_users(state, network)
        hook_selection.configure_state(state, self.scenario)
        draw_traits(state.address)
        if self.scenario.population:
            self.scenario.population.apply_traits(state)
        finalize_traits(state.address)
        return state

    def _compute_even_share(self, state: SimulationState) -> float:
        """Return the exposure per user of a day without absences."""
        settings = self.settings
        sessions_per_day = self.first_session[settings.rounds_per_day]
        feeds_per_day = sessions_per_day * (1 - settings.post_probability)
        return max(feeds_per_day, 1) * state.feed_weight / settings.n_users

    def _fill_users(self, state: SimulationState, network: Network) -> None:
        users, ends = state.users, network.ends
        followers = ends if network.mutual else ends[0::2]
        users["following"] = np.bincount(followers, minlength=len(users))
        users["followers"], users["group"] = network.count_followers(), network.groups
        users["max_following"] = capacity = users["following"] + self.reserved_follows
        users["follows_start"] = starts = np.cumsum(capacity) - capacity
        random_graphs.fill_follows(ends, network.mutual, starts, state.follows)
        users["last_feed"], users["last_shown"], users["recent_exposure"] = NONE, NEVER, 1.0
        users["last_read"] = state.totals["round"]


def estimate_active_users(settings: Settings) -> Array:
    """Return the count for each round, and for the extra one that the last observation shows."""
    profile, per_day = np.array(settings.hourly_activity), settings.rounds_per_day
    # A round takes the profile's mean over the part of the day that it spans.
    edges = np.arange(per_day + 1) * len(profile) / per_day
    cumulative = np.interp(edges, np.arange(len(profile) + 1), np.cumsum([0, *profile]))
    rounds = settings.warm_up_rounds + settings.rounds + 1
    relative = np.resize(np.diff(cumulative) / np.diff(edges) / profile.mean(), rounds)
    rounded = np.floor(settings.n_users * settings.activity * relative + 0.5)
    return np.clip(rounded, 1, settings.n_users).astype(np.int64)
