"""Figures of one variant's analyses. Bands and bars are 95% intervals."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from feedgym_baselines.reports.descriptions import format_heading, format_number
from feedgym_baselines.reports.labels import shorten_labels, wrap_label
from feedgym_baselines.reports.style import GUIDE, Styles, curve, finish, panels, set_log_scale

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Rows = Sequence[tuple[str, pd.DataFrame]]  # a title and a table for each row or panel
_ENTITIES = ("content", "creator")


def plot_distribution(rows: Rows, styles: Styles) -> "Figure":
    figure, grid = panels(len(rows), 2)
    for (_, table), row in zip(rows, grid, strict=True):
        table = table.assign(
            volume=np.sqrt(table["first"] * table["last"]),
            start=table["first"],
            stop=table["last"] + 1,
            low=table["low"].where(table["low"] > 0),
        )
        for entity, axes in zip(_ENTITIES, row, strict=True):
            subset = table[table["entity"] == entity]
            _plot_binned_curves(axes, subset, "volume", styles)
            axes.set(xlabel=f"Impressions of a {entity}, r", ylabel="Probability p(r)")
            if len(subset):
                axes.set(xscale="log", yscale="log")
                axes.set_ylim(subset["mean"].min() / 2, subset["mean"].max() * 2)
                set_log_scale(axes, "xy")
    return finish(figure, _format_titles(rows, ("Contents", "Creators")), styles)


def plot_lorenz_curves(rows: Rows, styles: Styles) -> "Figure":
    figure, grid = panels(len(rows), 2, height=3.7)
    for (_, table), row in zip(rows, grid, strict=True):
        for entity, axes in zip(_ENTITIES, row, strict=True):
            axes.plot([0, 1], [0, 1], **GUIDE)
            _plot_curves(axes, table[table["entity"] == entity], "share", styles, markevery=10)
            axes.set(xlabel=f"Share of {entity}s, least shown first", ylabel="Share of impressions")
            axes.set_ylim(-0.03, 1.03)
    return finish(figure, _format_titles(rows, ("Contents", "Creators")), styles)


def plot_by_degree(rows: Rows, styles: Styles) -> "Figure":
    """Differences get a row of panels for each baseline."""
    names = shorten_labels(styles)
    if relative := "baseline" in rows[0][1]:
        rows = [
            (", ".join(filter(None, (title, f"against {names[str(baseline)]}"))), part)
            for title, table in rows
            for baseline, part in table.groupby("baseline", sort=False)
        ] or rows
    figure, grid = panels(len(rows), 2)
    for (_, table), row in zip(rows, grid, strict=True):
        units = {"volume": "impressions", "reach": "distinct viewers"}
        for (measure, unit), axes in zip(units.items(), row, strict=True):
            axes.axhline(0, **GUIDE)
            _plot_binned_curves(axes, table[table["measure"] == measure], "degree", styles)
            label = f"Change in mean {unit}" if relative else f"Mean {unit}"
            axes.set(xlabel="Creator's degree (followers)", ylabel=label)
            axes.locator_params(axis="x", integer=True)
    return finish(figure, _format_titles(rows, ("Volume", "Unique reach")), styles)


def plot_reinforcement(parts: Rows, styles: Styles) -> "Figure":
    figure, grid = panels(1, len(parts))
    min_rho = np.nanmin([0, *(table["mean"].min() for _, table in parts)])
    for (_, table), axes in zip(parts, grid[0], strict=True):
        axes.axhline(0, **GUIDE)
        _plot_curves(axes, table, "age", styles)
        axes.set(xlabel="Content age in rounds", ylabel="Spearman's ρ", ylim=(min_rho - 0.08, 1.05))
        axes.set(xlim=(0, max(2, table["age"].max() + 1)))
        axes.locator_params(axis="x", integer=True)
    return finish(figure, [title.capitalize() or "Reinforcement" for title, _ in parts], styles)


def plot_differences(table: pd.DataFrame, styles: Styles) -> "Figure":
    """Plot Gini and coverage against the baseline: hatched for items, plain for creators."""
    from matplotlib.patches import Patch

    pairs = table[["policy", "baseline"]].drop_duplicates()
    figure, grid = panels(1, 2, height=1.2 + 0.6 * len(pairs))
    views = (("gini", 1, "Change in Gini"), ("coverage", 100, "Change in coverage, points"))
    positions = np.arange(len(pairs))
    colours = [styles[label]["color"] for label in pairs["policy"]]
    for (metric, scale, label), axes in zip(views, grid[0], strict=True):
        for entity, offset, hatch in zip(_ENTITIES, (-0.19, 0.19), ("///", ""), strict=True):
            part = pairs.merge(table[table["metric"] == f"{entity}_{metric}"], how="left")
            means, margins = scale * part["mean"], scale * (part["high"] - part["mean"]).fillna(0)
            options = {"color": colours, "hatch": hatch, "edgecolor": "white", "capsize": 2}
            bars = axes.barh(positions + offset, means, 0.36, xerr=margins, **options)
            texts = [format_number(mean, "+.2f" if scale == 1 else "+.1f") for mean in means]
            axes.bar_label(bars, texts, padding=3, fontsize=9)
        axes.axvline(0, color="0.3", linewidth=0.8)
        axes.use_sticky_edges = False
        axes.set(xlabel=label, xmargin=0.25, yticks=[], ylim=(len(pairs) - 0.5, -0.5))
    names = shorten_labels(styles)
    titles = [wrap_label(f"{names[a]} vs {names[b]}", 30) for a, b in pairs.to_numpy()]
    grid[0, 0].set_yticks(positions, titles)
    handles = [Patch(facecolor="0.5", edgecolor="white", hatch=hatch) for hatch in ("///", "")]
    figure.legend(handles, ["Contents", "Creators"], loc="outside upper center", ncols=2)
    return finish(figure, ["Concentration", "Coverage"])


def plot_networks(runs: Sequence[tuple[str, pd.DataFrame, pd.DataFrame]]) -> "Figure":
    """Plot a panel for each title, nodes and edges in `runs`, on one colour scale."""
    from matplotlib.colors import LogNorm

    columns = 2 if len(runs) in (1, 2, 4) else 3
    figure, grid = panels(math.ceil(len(runs) / columns), columns, height=8.4 / columns)
    all_nodes = pd.concat(nodes for _, nodes, _ in runs)
    # Hubs of a large population are far above the mean, and need a wider range.
    max_exponent = math.ceil(math.log(max(16, all_nodes["relative_volume"].quantile(0.9)), 4))
    scale = LogNorm(1 / 16, 4**max_exponent, clip=True)
    max_degree = max(1, all_nodes["degree"].max())
    for axes in grid.flat:
        axes.set(xlim=(-1.08, 1.08), ylim=(-1.08, 1.08), aspect="equal")
        axes.set_axis_off()
    for (_, nodes, edges), axes in zip(runs, grid.flat, strict=False):
        endpoints = nodes[["x", "y"]].to_numpy()[edges[["follower", "followee"]].to_numpy()]
        # One NaN-separated polyline for all edges keeps the SVG file small.
        polyline = np.pad(endpoints, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
        axes.plot(*polyline.reshape(-1, 2).T, color="0.85", linewidth=0.3, zorder=0)
        sizes = 8 + 130 * nodes["degree"] / max_degree
        colours = nodes["relative_volume"].clip(1 / 16)
        options = {"cmap": "magma_r", "norm": scale, "edgecolors": "0.35", "linewidths": 0.3}
        scatter = axes.scatter(nodes["x"], nodes["y"], sizes**2 / 138 + 12, colours, **options)
    title = "Impressions over the mean creator's"
    colorbar = figure.colorbar(scatter, ax=grid, shrink=0.8, label=title)
    powers = [f"{4**exponent:,}" for exponent in range(max_exponent + 1)]
    labels = ["≤ 1/16", "1/4", *powers[:-1], f"≥ {powers[-1]}"]
    colorbar.set_ticks([4.0**exponent for exponent in range(-2, max_exponent + 1)], labels=labels)
    colorbar.minorticks_off()
    return finish(figure, [title for title, _, _ in runs])


def plot_table1(table1: pd.DataFrame, metrics: Sequence[str], styles: Styles) -> "Figure":
    figure, grid = panels(1, len(metrics), height=2.6)
    for metric, axes in zip(metrics, grid[0], strict=True):
        axes.plot([0, 1], [0, 1], **GUIDE)
        for label, rows in table1.groupby("policy", sort=False):
            x, y = rows[f"{metric}_published"], rows[metric]
            curve(axes, str(label), styles, x, y, linestyle="", markersize=6)
        axes.set(xlabel="Published", ylabel="feedgym", xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    return finish(figure, map(format_heading, metrics), styles)


def _plot_binned_curves(axes: Any, table: pd.DataFrame, x: str, styles: Styles) -> None:
    """Break each curve after a bin [start, stop) that is not adjacent to the next."""
    table = table.sort_values(x)
    before_gaps = table[table.groupby("policy")["start"].shift(-1) > table["stop"]]
    gaps = before_gaps[["policy"]].assign(**{x: before_gaps["stop"]})
    _plot_curves(axes, pd.concat([table, gaps]), x, styles, markevery=1)


def _plot_curves(axes: Any, table: pd.DataFrame, x: str, styles: Styles, **options: Any) -> None:
    for label, rows in table.sort_values(x, kind="stable").groupby("policy", sort=False):
        if rows["mean"].notna().any():
            columns = (rows[name] for name in (x, "mean", "low", "high"))
            curve(axes, str(label), styles, *columns, **options)
    if table["mean"].isna().all():
        axes.text(0.5, 0.6, "Undefined in these runs", ha="center", transform=axes.transAxes)


def _format_titles(rows: Rows, columns: Sequence[str]) -> list[str]:
    return [", ".join(filter(None, (column, title))) for title, _ in rows for column in columns]
