"""Lorenz curves resampled for plotting, in frames and in the explorer."""

import numpy as np

from feedgym import metrics
from feedgym.simulation.episode import Simulation
from feedgym.utils.array_types import Array

# Denser near 1, where the curve of a concentrated distribution is steepest.
LORENZ_QUANTILES = 1 - np.linspace(1, 0, 201) ** 2


def interpolate_lorenz(impression_counts: Array) -> Array:
    """Return the cumulative share of `impression_counts` at each of `LORENZ_QUANTILES`."""
    if not len(impression_counts):
        return LORENZ_QUANTILES.copy()
    return np.interp(LORENZ_QUANTILES, *metrics.lorenz(impression_counts))


def compute_lorenz_curves(simulation: Simulation) -> dict[str, Array]:
    counts = simulation.get_counts()
    return {
        "contents": interpolate_lorenz(counts.item_impressions),
        "creators": interpolate_lorenz(counts.creator_impressions[counts.is_creator]),
    }
