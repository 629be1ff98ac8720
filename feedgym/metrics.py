"""Exposure metrics on plain arrays, such as those of an impression log.

`volumes` has one non-negative impression count or exposure weight for each item or creator,
including those never shown. Two pandas Series are paired by index, and other inputs by position.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from feedgym.engine.lowlevel import concentration
from feedgym.engine.lowlevel.jit import kernel
from feedgym.utils.array_types import Array

_compute_share_gap = kernel(concentration.compute_share_gap)
_compute_sorted_gini = kernel(concentration.compute_sorted_gini)


def gini(volumes: Any) -> float:
    """Return the Gini coefficient of `volumes`, from 0 (equal or all zero) to 1 - 1/n."""
    return _compute_sorted_gini(np.sort(_to_array(volumes, "volumes")))


def coverage(volumes: Any) -> float:
    """Return the fraction of `volumes` that is positive (catalogue coverage)."""
    is_shown = _to_array(volumes, "volumes") > 0
    return float(is_shown.mean()) if len(is_shown) else 0.0


def long_tail(volumes: Any) -> float:
    """Return the fraction of `volumes` that is zero."""
    is_unshown = _to_array(volumes, "volumes") == 0
    return float(is_unshown.mean()) if len(is_unshown) else 0.0


def lorenz(volumes: Any) -> tuple[Array, Array]:
    """Return the Lorenz curve of `volumes`: cumulative shares of entities and of impressions."""
    cumulative = np.concatenate([[0.0], np.cumsum(np.sort(_to_array(volumes, "volumes")))])
    quantiles = np.linspace(0.0, 1.0, len(cumulative))
    return quantiles, cumulative / cumulative[-1] if cumulative[-1] else quantiles


def top_share(volumes: Any, fraction: float = 0.1) -> float:
    """Return the share of impressions that the most exposed entities receive.

    Args:
        volumes: The impression count of each entity.
        fraction: The fraction of entities, from 0 to 1. One on the boundary counts in part.
    """
    if not 0 <= fraction <= 1:
        raise ValueError(f"fraction must be between 0 and 1, not {fraction}")
    descending = np.sort(_to_array(volumes, "volumes"))[::-1]
    if not descending.any():
        return 0.0
    # Measured from the minimum, so that equal volumes give exactly the fraction.
    excess = descending - descending[-1]
    top_weights = np.clip(fraction * len(descending) - np.arange(len(descending)), 0, 1)
    return float(fraction + (excess @ top_weights - fraction * excess.sum()) / descending.sum())


def reinforcement(early_popularity: Any, later_impressions: Any) -> float:
    """Return Spearman's ρ, with tied ranks averaged, or NaN if either argument is constant.

    Args:
        early_popularity: Each item's interaction count before some age.
        later_impressions: Each item's impression count from that age on.
    """
    pair = _to_paired_arrays(early_popularity=early_popularity, later_impressions=later_impressions)
    dense_ranks = (np.unique(values, return_inverse=True)[1] for values in pair)
    return compute_spearman_of_counts(*dense_ranks)


def compute_spearman_of_counts(first: Array, second: Array) -> float:
    """Return `reinforcement` for two arrays of small non-negative integers, without validation."""
    ranks = []
    for counts in (first, second):  # ranked without sorting, which would double a study's run time
        tie_sizes = np.bincount(counts)
        ranks.append((np.cumsum(tie_sizes) - (tie_sizes + len(counts)) / 2)[counts])
    x, y = ranks
    norm = math.sqrt((x * x).sum() * (y * y).sum())
    return float((x * y).sum() / norm) if norm else math.nan


def merit_gap(volumes: Any, merits: Any) -> float:
    """Return the total variation distance between the shares of exposure and of merit.

    Args:
        volumes: The impression count of each entity.
        merits: The merit of each entity, to which fair exposure is proportional.
    """
    return _compute_share_gap(*_to_paired_arrays(volumes=volumes, merits=merits))


def group_parity(volumes: Any, groups: Any) -> float:
    """Return the ratio of the lowest to the highest group mean of exposure; 1 is parity.

    Args:
        volumes: The impression count of each entity.
        groups: The group label of each entity.
    """
    import pandas as pd

    volumes, groups = _align_series(volumes=volumes, groups=groups)
    # Unlabelled entities form one group, as in the simulation.
    group_indices = pd.Series(groups).factorize(use_na_sentinel=False)[0]
    array, _ = _to_paired_arrays(volumes=volumes, groups=group_indices)
    if not array.any():
        return 0.0
    means = np.bincount(group_indices, array) / np.bincount(group_indices)
    return float(means.min() / means.max())


def _to_array(values: Any, name: str) -> Array:
    """Convert `values` to a 1-D array of finite, non-negative floats."""
    try:
        array = np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a list or an array of numbers: {error}") from None
    if array.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, not of shape {array.shape}")
    if not (np.isfinite(array) & (array >= 0)).all():
        raise ValueError(f"{name} must be finite and non-negative")
    return array


def _to_paired_arrays(**arguments: Any) -> tuple[Array, Array]:
    first, second = map(_to_array, _align_series(**arguments), arguments)
    if len(first) != len(second):
        names = " and ".join(arguments)
        raise ValueError(f"{names} differ in length: {len(first)} and {len(second)}")
    return first, second


def _align_series(**arguments: Any) -> tuple[Any, Any]:
    """Reindex the second argument like the first, if both are Series."""
    import pandas as pd

    first, second = arguments.values()
    for name, values in arguments.items():
        if isinstance(values, Mapping):
            raise ValueError(f"{name} must be a list, an array or a Series, not a dict")
    both_series = isinstance(first, pd.Series) and isinstance(second, pd.Series)
    if not both_series or first.index.equals(second.index):
        return first, second
    names = " and ".join(arguments)
    if not (first.index.is_unique and second.index.is_unique):
        raise ValueError(f"{names} cannot be paired: unequal indices with duplicate labels")
    unpaired = first.index.symmetric_difference(second.index, sort=False)
    if len(unpaired):
        raise ValueError(
            f"{names} are paired by index, and {len(unpaired):,} labels, such as "
            f"{unpaired.tolist()[0]!r}, are in only one. Use reindex, with fill_value=0 for "
            "entities without impressions, or to_numpy to pair them by position"
        )
    return first, second.reindex(first.index)
