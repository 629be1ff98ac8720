import numpy as np

from feedgym.engine.lowlevel.jit import Record
from feedgym.engine.state.hooks import Phase
from feedgym.engine.state.mechanism import Mechanism
from feedgym.engine.state.simulation_state import SimulationState, Sizes, declare_table
from feedgym.utils.array_types import Array
from feedgym.utils.fields import setting_field


class RelevanceDecay(Mechanism):
    """An item's relevance decays exponentially with age. The platform's estimate includes this."""

    half_life_hours: float | None = setting_field(None, "Half-life of an item's relevance", gt=0)


def _count_ages(sizes: Sizes) -> int:
    return min(sizes.settings.window, sizes.rounds + 1) if sizes.settings.half_life_hours else 0


def _compute_decay(sizes: Sizes) -> Array:
    hours = np.arange(_count_ages(sizes)) * 24 / sizes.settings.rounds_per_day
    return 0.5 ** (hours / (sizes.settings.half_life_hours or 1))


declare_table("freshness", "f4", _count_ages, start=_compute_decay)


@RelevanceDecay.hook(Phase.ANNOTATE, when="half_life_hours")
def apply_relevance_decay(state: SimulationState, reader: Record) -> None:
    now, candidates = state.totals.round, state.candidates[reader.row]
    for column in range(reader.candidate_count):
        age = now - state.items[candidates[column].item].round
        candidates[column].freshness = state.freshness[age]
