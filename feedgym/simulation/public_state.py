"""The observable state, for custom candidate generators (pools) and reward terms."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from feedgym.config.settings import Settings
from feedgym.engine.state.constants import NONE
from feedgym.engine.state.simulation_state import SimulationState
from feedgym.utils.array_types import Array


def _make_property(table: str, field: str = "", by_item: bool = False) -> Any:
    def get_column(self: "PublicState") -> Array:
        rows = getattr(self._state, table)[: self._item_count if by_item else None]
        return _make_read_only(rows[field] if field else rows)

    return property(get_column)


_make_item_property = functools.partial(_make_property, by_item=True)


class PublicState:
    """A read-only view of the observable state, valid only during the call that receives it.

    Items (contents) are identified by id, and users by their index in `user_ids`.
    """

    author = _make_item_property("item_creators")
    topic = _make_item_property("items", "topic")
    created = _make_item_property("items", "round")
    impressions = _make_item_property("items", "impressions")
    popularity = _make_item_property("popularity")
    likes = _make_item_property("item_counts", "likes")
    dislikes = _make_item_property("item_counts", "dislikes")
    comments = _make_item_property("item_counts", "comments")
    shares = _make_item_property("item_counts", "shares")
    is_bait = _make_item_property("is_bait")

    group = _make_property("users", "group")
    followers = _make_property("users", "followers")
    contents_created = _make_property("users", "item_count")
    creator_engagements = _make_property("users", "engagements")
    creator_impressions = _make_property("impressions")
    creator_exposure = _make_property("exposure")
    recent_exposure = _make_property("users", "recent_exposure")
    interests = _make_property("interests")

    def __init__(
        self, state: SimulationState, settings: Settings, ids: Array, metrics: Mapping[str, float]
    ) -> None:
        self._state, self._item_count = state, int(state.totals["items"])
        self.round = int(state.totals["round"])
        self.settings = settings
        self.user_ids = _make_read_only(ids)
        self.metrics = dict(metrics)  # filled in for reward terms

    @functools.cached_property
    def readers(self) -> Array:
        """The user in each row of the observation."""
        users = self._state.readers["user"][: self._state.totals["readers"]]
        return _make_read_only(users.astype(np.int32))

    @functools.cached_property
    def live(self) -> Array:
        """The ids of the live items, oldest first."""
        return _make_read_only(np.arange(int(self._state.totals["first_live"]), self._item_count))

    def followees(self, user: int) -> Array:
        """List the users whom a user follows.

        Args:
            user: A user index.

        Returns:
            The followees' user indices.
        """
        start, count = self._state.users[["follows_start", "following"]][user].tolist()
        return self._state.follows[start : start + count].copy()

    def responses(self) -> tuple[Array, Array, Array]:
        """List every interaction in a feed so far: comments, likes, dislikes and shares.

        Returns:
            Arrays of user indices, item ids and `feedgym.Act` values.
        """
        rows = self._state.interactions[: self._state.totals["interactions"]]
        rows = rows[rows["user"] != NONE]  # drop outside views
        return rows["user"], rows["item"], rows["kind"]


def _make_read_only(array: Array) -> Array:
    view = array.view()
    view.setflags(write=False)
    return view
