"""Select the period of a log that its statistics describe, and average them over windows."""

import numpy as np
import pandas as pd

from feedgym.data.summary_statistics import Window, compute_summary_statistics
from feedgym.utils.array_types import Array

_OUTLIER_RATE = 0.1  # posts are outliers below this fraction of the typical posting rate
_MAX_OUTLIER_SHARE = 0.1  # of all posts, at each end
_FULL_WEIGHT_SIZE = 0.25  # as a fraction of the typical window's post count


def find_active_period(times: Array) -> tuple[np.datetime64, np.datetime64]:
    """Return the first day and the exclusive last day of `times`, without outliers at the ends."""
    days = np.sort(times.astype("datetime64[D]").view(np.int64))
    count = len(days)
    typical_rate = count / 2 / (days[3 * count // 4] - days[count // 4] + 1)

    def count_outliers(distances: Array) -> int:
        # Cut where the cumulative post count is furthest below the threshold. Subtracting one day
        # keeps a first or last day that the export covers only in part.
        distances = distances[: int(_MAX_OUTLIER_SHARE * count) + 1]
        shortfall = _OUTLIER_RATE * typical_rate * (distances - 1) - np.arange(len(distances))
        return int(shortfall.argmax()) if shortfall.max() > 0 else 0

    first = days[count_outliers(days - days[0])]
    last = days[-1 - count_outliers(days[-1] - days[::-1])]
    return np.datetime64(int(first), "D"), np.datetime64(int(last) + 1, "D")


def compute_statistics_by_window(windows: list[Window]) -> pd.DataFrame:
    starts = pd.DatetimeIndex([window.start for window in windows], tz="UTC", name="start")
    return pd.DataFrame(map(compute_summary_statistics, windows), starts)


def compute_weights(windows: list[Window]) -> Array:
    """Return 1 for each window, falling quadratically to 0 for those that are nearly empty.

    Weights proportional to the post count would let one busy window outweigh all others.
    """
    counts = np.array([len(window.hours) for window in windows])
    if not counts.any():
        return np.ones(len(counts))
    typical_count = np.quantile(counts, 0.5, weights=counts, method="inverted_cdf")
    return np.minimum(counts / (_FULL_WEIGHT_SIZE * typical_count), 1) ** 2


def summarize_windows(windows: list[Window], values: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return the weighted `mean` and `sd` of each column of `values`, ignoring NaN.

    `values` has a row per window, and defaults to the summary statistics. `sd` is NaN unless the
    weights sum to about 2 or more.
    """
    values = compute_statistics_by_window(windows) if values is None else values
    weights = compute_weights(windows)
    total = values.notna().mul(weights, axis=0).sum()
    mean = values.mul(weights, axis=0).sum() / total
    sum_squares = ((values - mean) ** 2).mul(weights, axis=0).sum()
    return pd.DataFrame(
        {"mean": mean, "sd": np.sqrt(sum_squares / (total - 1).where(total >= 1.5))}
    )
