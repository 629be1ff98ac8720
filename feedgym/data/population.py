"""A user-supplied table of traits, which override the sampled ones."""

import dataclasses
import hashlib
from typing import TYPE_CHECKING, Any

import numpy as np

from feedgym.data.network import Network, sort_ids, to_id_array
from feedgym.engine.state.constants import NONE
from feedgym.engine.state.simulation_state import SimulationState
from feedgym.utils import limits
from feedgym.utils.array_types import Array

if TYPE_CHECKING:
    from feedgym.config.settings import Settings

_MIN_CALENDAR_YEAR = 1900


@dataclasses.dataclass(frozen=True, eq=False)
class Population:
    """Arrays by user index. A missing value is NaN, or NONE in an integer column."""

    ids: Array
    activity: Array
    quality: Array
    joined: Array
    interests: Array  # (users, maximum interests of a user)
    groups: Array
    group_labels: Array

    def compute_fingerprint(self) -> str:
        columns = [getattr(self, field.name).tolist() for field in dataclasses.fields(self)]
        return hashlib.sha256(repr(columns).encode()).hexdigest()

    def validate(self, settings: "Settings") -> None:
        if self.interests.shape[1] > settings.n_interests:
            count = self.interests.shape[1]
            raise ValueError(f"users: a user has {count} interests; raise n_interests to {count}")
        if self.interests.max(initial=0) >= settings.n_topics:
            topic, count = self.interests.max(), settings.n_topics
            raise ValueError(f"users: topic {topic} does not exist, as n_topics is {count}")
        joining_days = np.nan_to_num(self.joined[self.activity != 0])
        if not len(joining_days):
            raise ValueError("users: activity is 0 for every user")
        latest = joining_days.max()
        if joining_days.min() >= settings.days or latest >= max(settings.days, _MIN_CALENDAR_YEAR):
            raise ValueError(
                f"users: joined={latest:.0f} is after the episode's end (days={settings.days}). "
                "It must be a day of the episode, counted from 0, not a year or a date"
            )

    def impute_groups(self, key: int) -> Array:
        """Replace each missing group by that of a random user who has one."""
        groups, missing = self.groups.astype(np.int32), self.groups == NONE
        bits = np.random.PCG64(key).random_raw(np.count_nonzero(missing))
        groups[missing] = groups[~missing][bits % np.uint64(np.count_nonzero(~missing))]
        return groups

    def apply_traits(self, state: SimulationState) -> None:
        """Replace the sampled traits by the specified ones."""
        activity, active, idle = state.users["activity"], self.activity > 0, self.activity == 0
        activity[active] = self.activity[active]
        # Sampled rates have a geometric mean of 1. If any remain, the specified scale is kept.
        if active.any() and not np.isnan(self.activity).any():
            activity[active] /= np.exp(np.log(activity[active]).mean())
        activity[idle] = 1e-9 * activity.min()  # sampling requires a positive weight
        state.given_quality[:] = self.quality
        joined = np.where(idle, np.inf, self.joined)
        state.joining_day[:] = np.nan_to_num(joined, nan=NONE).clip(max=limits.MAX_ROUNDS + 1)
        # A user with fewer than n_interests keeps sampled interests for the rest.
        combined = np.hstack([self.interests, state.interests])
        is_duplicate = (state.interests[:, :, None] == self.interests[:, None, :]).any(axis=2)
        excluded = np.hstack([self.interests == NONE, is_duplicate])
        indices = np.argsort(excluded, axis=1, kind="stable")[:, : state.interests.shape[1]]
        state.interests[:] = np.take_along_axis(combined, indices, axis=1)


def read_population(table: Any, network: Network | None) -> tuple[Population, Network | None]:
    """With a graph, its users are the population, and the table describes some or all of them."""
    from feedgym.data.users import read_users

    users = read_users(table, has_graph=network is not None)
    limits.check_limit("users", len(users.ids), limits.MAX_USERS)
    ids = network.ids if network else to_id_array(sort_ids(users.ids.tolist()))
    user_index = {str(id_): index for index, id_ in enumerate(ids.tolist())}
    if unknown := [id_ for id_ in users.ids.tolist() if str(id_) not in user_index]:
        raise ValueError(f"users: {len(unknown):,} are not in the graph, such as {unknown[0]!r}")
    indices = [user_index[str(id_)] for id_ in users.ids.tolist()]

    def reindex_column(column: Array, missing: float) -> Array:
        full = np.full((len(ids), *column.shape[1:]), missing, column.dtype)
        full[indices] = column
        return full

    population = Population(
        ids,
        reindex_column(users.activity, np.nan),
        reindex_column(users.quality, np.nan),
        reindex_column(users.joined, np.nan),
        reindex_column(users.interests, NONE),
        reindex_column(users.groups, NONE),
        users.group_labels,
    )
    if network and len(population.group_labels):
        if len(network.group_labels) > 1:
            raise ValueError("both the graph and users give groups: drop one of them")
        groups = population.impute_groups(0)  # a supplied graph is the same for every seed
        network = dataclasses.replace(network, groups=groups, group_labels=population.group_labels)
    return population, network
