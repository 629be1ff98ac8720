from typing import Any, Literal

import numpy as np

from feedgym.engine.lowlevel.jit import Record, Records, inlined
from feedgym.engine.lowlevel.rng import Stream, draw_integer, draw_uniform
from feedgym.engine.state.hooks import Phase
from feedgym.engine.state.mechanism import Mechanism
from feedgym.engine.state.simulation_state import SimulationState, Sizes, declare_table
from feedgym.engine.state.tables import compute_position_weights
from feedgym.utils.array_types import Array
from feedgym.utils.fields import Precondition, probability_field, setting_field


def _uses_persistence(settings: Any) -> bool:
    by_curve = settings.attention == "position" and settings.position_curve == "geometric"
    return by_curve or settings.attention == "cascade"


class Attention(Mechanism):
    """The examination model: one uniform slot, position-based, or cascade."""

    attention: Literal["uniform", "position", "cascade", "custom"] = setting_field(
        "uniform", "The examination model: `uniform`, `position` or `cascade`"
    )
    position_curve: Literal["log", "reciprocal", "geometric"] = setting_field(
        "reciprocal",
        "Position bias (examination probability): `log`, `reciprocal` or `geometric`",
        Precondition("attention='position'", lambda settings: settings.attention == "position"),
    )
    persistence: float = probability_field(
        0.85,
        "Probability of continuing to the next slot, in `cascade` and `geometric`",
        Precondition("attention='cascade' or position_curve='geometric'", _uses_persistence),
    )
    skip_probability: float = probability_field(0.0, "Probability of skipping a whole feed")


def _compute_curve(sizes: Sizes) -> Array:
    settings = sizes.settings
    ranks = np.arange(1.0, settings.feed_size + 1)
    if settings.position_curve == "geometric":
        return settings.persistence ** (ranks - 1)
    return compute_position_weights(sizes) if settings.position_curve == "log" else 1 / ranks


declare_table(
    "examination_probabilities", "f8", "rows", "feed_size", start=_compute_curve
)  # or custom


@inlined
def draw_appeal(reader: Record, slots: Records, position: int) -> bool:
    return draw_uniform(reader.key, Stream.APPEAL, position) < slots[position].relevance


@Attention.hook(Phase.EXAMINE, when=lambda settings: settings.attention == "uniform")
def examine_one_slot(state: SimulationState, reader: Record) -> None:
    position = draw_integer(reader.key, Stream.EXAMINE, 0, reader.length)
    state.slots[reader.row, position].examined = True


@Attention.hook(Phase.EXAMINE, when=lambda settings: settings.attention in ("position", "custom"))
def examine_by_position(state: SimulationState, reader: Record) -> None:
    slots, probabilities = state.slots[reader.row], state.examination_probabilities[reader.row]
    for position in range(reader.length):
        draw = draw_uniform(reader.key, Stream.EXAMINE, position)
        slots[position].examined = draw < probabilities[position]


@Attention.hook(Phase.EXAMINE, when=lambda settings: settings.attention == "cascade")
def examine_in_cascade(state: SimulationState, reader: Record) -> None:
    slots = state.slots[reader.row]
    for position in range(reader.length):
        slots[position].examined = True
        stops = draw_uniform(reader.key, Stream.EXAMINE, position) >= state.settings.persistence
        if stops or draw_appeal(reader, slots, position):
            return
