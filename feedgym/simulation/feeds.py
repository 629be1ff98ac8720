"""The feeds that a round served: in full for analysis, and as the feedback that a platform logs."""

from typing import NamedTuple

from feedgym.engine.state.constants import NONE
from feedgym.engine.state.simulation_state import SimulationState
from feedgym.utils.array_types import Array


class Feeds(NamedTuple):
    """A round's feeds, a row for each reader as in its observation."""

    readers: Array  # (readers,) user ids
    contents: Array  # (readers, feed_size) item ids; -1 in an empty slot
    columns: Array  # (readers, feed_size) of the observation; -1 in an empty slot
    creators: Array  # (readers, feed_size) user ids; -1 in an empty slot
    examined: Array  # (readers, feed_size) bool
    outcomes: Array  # (readers, feed_size) feedgym.Act values
    relevance: Array  # (readers, feed_size) hidden relevance; 0 in an empty slot
    feed_relevance: Array  # (readers,) its position-weighted mean


class Feedback(NamedTuple):
    """Logged impressions: flat arrays with an entry for each served slot of a round.

    Attributes:
        round: The round index.
        reader: The reader's user index.
        item: The item id.
        creator: The creator's user index.
        position: The position in the feed, from 1.
        examined: Whether the reader examined the slot.
        outcome: The interaction, as a `feedgym.Act` value.
    """

    round: Array
    reader: Array
    item: Array
    creator: Array
    position: Array
    examined: Array
    outcome: Array

    @classmethod
    def from_rows(cls, rows: Array) -> "Feedback":
        """Convert a (slots, fields) array, as in the observation block `feedback`."""
        feedback = cls(*rows.T)
        return feedback._replace(examined=feedback.examined > 0)


def get_served_slots(state: SimulationState) -> Array:
    """Return the (readers, feed_size) slots of the last completed round."""
    return state.slots[: state.totals["served"]]


def get_last_feeds(state: SimulationState, ids: Array) -> Feeds:
    slots = get_served_slots(state).copy()
    creators = ids[slots["creator"]]
    creators[slots["item"] == NONE] = NONE
    return Feeds(
        readers=ids[slots["reader"][:, 0]],
        contents=slots["item"],
        columns=slots["column"],
        creators=creators,
        examined=slots["examined"],
        outcomes=slots["kind"],
        relevance=slots["relevance"],
        feed_relevance=slots["relevance"] @ state.position_weights / state.position_weights.sum(),
    )
