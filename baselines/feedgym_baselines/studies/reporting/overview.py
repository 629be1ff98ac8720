"""Figures with a panel for each metric: across variants, or over time.

Rows of a summary come with `complete`, which is False where a run is missing. A mean over other
seeds than its neighbours' can reverse a comparison, so a cross on the axis replaces it.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from feedgym.api.utils import Array
from feedgym_baselines.reports.descriptions import format_heading
from feedgym_baselines.reports.labels import shorten_labels, wrap_label
from feedgym_baselines.reports.style import Styles, curve, finish, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS = 3
_STATISTICS = ["mean", "low", "high"]
_AXIS_WIDTH = 30  # the characters of tick labels that fit under one panel


def plot_against_setting(table: pd.DataFrame, setting: str, styles: Styles) -> "Figure":
    """Plot the metrics against column `x`, the swept `setting`."""
    values = np.unique(table["x"])
    figure, metrics = _create_panels(table, height=2.7)
    for axes, part in metrics:
        for label, rows in part.sort_values("x").groupby("policy", sort=False):
            curve(axes, str(label), styles, rows["x"], *_mask_incomplete(rows), markevery=1)
            missing = rows["x"][~rows["complete"]]
            transform = axes.get_xaxis_transform()
            _plot_crosses(axes, missing, 0 * missing, styles[str(label)], transform)
        axes.set(xlabel=setting)
        _set_ticks(axes, values)
    return finish(figure, map(format_heading, table["metric"].unique()), styles)


def plot_by_variant(table: pd.DataFrame, styles: Styles) -> "Figure":
    """Plot a band of markers for each variant, with a row for each policy."""
    positions, variants = pd.factorize(table["variant"])
    rows, policies = pd.factorize(table["policy"])
    table = table.assign(y=positions + 0.8 * ((rows + 0.5) / len(policies) - 0.5))
    height = 0.8 + len(variants) * max(0.45, 0.08 * len(policies))
    figure, metrics = _create_panels(table, height)
    names = [wrap_label(name, 24) for name in shorten_labels(variants, 48).values()]
    for index, (axes, part) in enumerate(metrics):
        for label, policy_rows in part.groupby("policy", sort=False):
            (mean, low, high), style = _mask_incomplete(policy_rows), styles[str(label)]
            curve(axes, str(label), styles, mean, policy_rows["y"], linestyle="")
            axes.hlines(policy_rows["y"], low, high, color=style["color"])
            missing = policy_rows["y"][~policy_rows["complete"]]
            _plot_crosses(axes, 0 * missing, missing, style, axes.get_yaxis_transform())
        for position in range(1, len(variants), 2):
            axes.axhspan(position - 0.5, position + 0.5, color="0.95", zorder=0)
        axes.set(yticks=[], ylim=(len(variants) - 0.5, -0.5))
        axes.locator_params(axis="x", nbins=4)
        if index % _COLUMNS == 0:
            axes.set_yticks(range(len(variants)), names, fontsize=9)
    return finish(figure, map(format_heading, table["metric"].unique()), styles)


def plot_by_period(table: pd.DataFrame, names: Sequence[str], styles: Styles) -> "Figure":
    """Plot rows of `by_period`, which must all have the same seeds."""
    figure, metrics = _create_panels(pd.DataFrame({"metric": names}).merge(table), height=2.7)
    for axes, part in metrics:
        for label, rows in part.groupby("policy", sort=False):
            midpoints = (rows["first_day"] + rows["last_day"] + 1) / 2
            curve(axes, str(label), styles, midpoints, *(rows[name] for name in _STATISTICS))
        axes.set(xlabel="Day", xlim=(0, part["last_day"].max() + 1))
    return finish(figure, map(format_heading, names), styles)


def _create_panels(table: pd.DataFrame, height: float) -> tuple["Figure", list[tuple[Any, Any]]]:
    parts = [part for _, part in table.groupby("metric", sort=False)]
    figure, grid = panels(math.ceil(len(parts) / _COLUMNS), _COLUMNS, height=height)
    for axes in grid.flat[len(parts) :]:
        axes.set_axis_off()
    for axes, part in zip(grid.flat, parts, strict=False):
        if part["mean"].isna().all():
            axes.text(0.5, 0.6, "Undefined in these runs", ha="center", transform=axes.transAxes)
    return figure, list(zip(grid.flat, parts, strict=False))


def _mask_incomplete(rows: pd.DataFrame) -> list[pd.Series]:
    return [rows[name].where(rows["complete"]) for name in _STATISTICS]


def _plot_crosses(axes: Any, x: Any, y: Any, style: Any, transform: Any) -> None:
    if len(x):
        options = {"color": style["color"], "markersize": 8, "markeredgewidth": 1.5, "zorder": 3}
        axes.plot(x, y, "x", transform=transform, clip_on=False, **options)


def _set_ticks(axes: Any, values: Array) -> None:
    """Set a tick at every swept value, and label those whose labels do not overlap."""
    is_log = values[0] > 0 and values[-1] >= 20 * values[0]
    axes.set_xscale("log" if is_log else "linear")
    positions = np.log(values) if is_log else values
    positions = _AXIS_WIDTH * (positions - positions[0]) / ((positions[-1] - positions[0]) or 1)
    labels, next_free = [], -math.inf
    for position, value in zip(positions, values, strict=True):
        text = f"{value:,g}".replace("-", "−")
        fits = position - len(text) / 2 >= next_free
        labels.append(text if fits else "")
        next_free = position + len(text) / 2 + 0.6 if fits else next_free
    axes.set_xticks(values, labels)
    axes.set_xticks([], minor=True)
