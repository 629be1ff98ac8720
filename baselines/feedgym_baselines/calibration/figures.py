"""The figures of the audit and of the calibration report."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from feedgym import metrics
from feedgym.api.data import Window
from feedgym.api.utils import Array
from feedgym_baselines.reports import style
from feedgym_baselines.reports.descriptions import format_heading

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DISTRIBUTIONS_CAPTION = (
    "The share at or above each value, over all windows. A straighter line has a heavier tail."
)
_DISTRIBUTIONS: dict[str, tuple[str, Callable[[Window], Array]]] = {
    "Likes of a post": ("posts", lambda window: window.post_likes),
    "Likes of an author": ("authors", lambda window: window.author_likes),
    "Posts of an author": ("authors", lambda window: window.author_post_counts),
    "Hours from post to reaction": ("reactions", lambda window: window.timed_ages),
}
_QUANTILES = np.linspace(0, 1, 201)


def build_lorenz_table(counts_by_entity: Mapping[str, Mapping[str, Array]]) -> pd.DataFrame:
    """Sample the Lorenz curves of {"posts": {"likes": count per post, ...}, ...} uniformly."""
    curves = [
        pd.DataFrame({"over": entity, "of": quantity, "lowest_share": _QUANTILES, "held": shares})
        for entity, counts in counts_by_entity.items()
        for quantity, values in counts.items()
        if values.any()
        for shares in [np.interp(_QUANTILES, *metrics.lorenz(values))]
    ]
    return pd.concat(curves, ignore_index=True) if curves else pd.DataFrame()


def plot_lorenz_curves(curves: pd.DataFrame) -> "Figure":
    entities, styles = curves["over"].unique(), style.policy_styles(curves["of"].unique())
    figure, (row,) = style.panels(1, len(entities))
    for axes, entity in zip(row, entities, strict=True):
        axes.plot([0, 1], [0, 1], **style.GUIDE)
        for quantity, curve in curves[curves["over"] == entity].groupby("of", sort=False):
            style.curve(axes, quantity, styles, curve["lowest_share"], curve["held"])
        axes.set(xlabel=f"Share of {entity}, from the lowest", ylabel="Share that they hold")
    return style.finish(figure, map(str.capitalize, entities), styles)


def plot_distributions(logs: Mapping[str, Sequence[Window]]) -> "Figure":
    styles = style.policy_styles(logs)
    figure, grid = style.panels(2, 2, height=2.9)
    for axes, (unit, get_values) in zip(grid.flat, _DISTRIBUTIONS.values(), strict=True):
        for label, windows in logs.items():
            values = np.sort(np.concatenate([get_values(window) for window in windows]))
            if len(values) and values[-1] > 0:
                minimum = max(values[values > 0][0], min(0.1, values[-1]))
                thresholds = np.geomspace(minimum, values[-1], 80).clip(max=values[-1])
                thresholds = np.unique(thresholds if unit == "reactions" else thresholds.round())
                survival = 1 - np.searchsorted(values, thresholds) / len(values)
                style.curve(axes, label, styles, thresholds, survival)
        axes.set(ylabel=f"Share of {unit}")
        if axes.lines:
            style.set_log_scale(axes, "xy")
        else:
            axes.text(0.5, 0.5, "None in the log", ha="center")
    return style.finish(figure, _DISTRIBUTIONS, styles if len(logs) > 1 else None)


def plot_windows(statistics: pd.DataFrame) -> "Figure":
    names = ("posts_per_day", "likes_per_post", "creator_likes_gini")
    figure, (row,) = style.panels(1, len(names), height=2.5)
    days = (statistics.index - statistics.index[0]).days
    styles = style.policy_styles(["log"])
    for axes, name in zip(row, names, strict=True):
        style.curve(axes, "log", styles, days, statistics[name])
        axes.set(xlabel=f"Days from {statistics.index[0]:%Y-%m-%d}", ylim=(0, None))
    return style.finish(figure, map(format_heading, names))
