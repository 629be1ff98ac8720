"""An experiment's three figures."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from feedgym_baselines.experiments.results import Experiment
from feedgym_baselines.reports.descriptions import format_heading
from feedgym_baselines.reports.style import GUIDE, curve, finish, panels, policy_styles

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TRAIT_TITLES = {
    "group": "Group",
    "followers": "Decile by followers",
    "quality": "Decile by quality",
    "joined": "Day of joining",
}
OUTCOME_TITLES = {"impressions": "Impressions as creators", "relevance": "Relevance as readers"}
MAX_SEGMENTS = 12  # per panel; the CSV table has all segments


def draw_time_series(experiment: Experiment, metrics: list[str]) -> "Figure":
    figure, grid = panels(1, len(metrics))
    styles = policy_styles(experiment.policies)
    for axes, metric in zip(grid[0], metrics, strict=True):
        rows = experiment.course[experiment.course["metric"] == metric]
        lengths = rows["last_day"] - rows["first_day"]
        rows = rows[lengths == lengths.max()]  # a short last period would have a higher Gini
        days = (rows["first_day"] + rows["last_day"] + 1) / 2
        for label, arm in zip(experiment.policies, ("control", "treatment"), strict=True):
            curve(axes, label, styles, days, rows[arm], rows[f"{arm}_low"], rows[f"{arm}_high"])
        axes.set(xlabel="Day", xlim=(0, rows["last_day"].max() + 1))
    return finish(figure, map(format_heading, metrics), styles)


def draw_ab_test(table: pd.DataFrame) -> "Figure":
    figure, grid = panels(1, 1, height=0.9 + 0.45 * len(table))
    axes, labels = grid[0, 0], {"measured": "Measured by the test", "true": "True, for everyone"}
    styles = policy_styles(labels.values())
    axes.axvline(0, **GUIDE)
    for offset, (column, label) in zip((-0.14, 0.14), labels.items(), strict=True):
        mean, low, high = _convert_to_percent(table, column)
        positions = np.arange(len(table)) + offset
        curve(axes, label, styles, mean, positions, linestyle="")
        axes.hlines(positions, low, high, color=styles[label]["color"])
    axes.set_yticks(range(len(table)), list(map(format_heading, table["metric"])))
    axes.set(xlabel="Effect, in % of the control's value", ylim=(len(table) - 0.5, -0.5))
    return finish(figure, [], styles)


def draw_segments(segments: pd.DataFrame, traits: list[str]) -> "Figure":
    figure, grid = panels(len(traits), len(OUTCOME_TITLES), height=2.3)
    for row, trait in zip(grid, traits, strict=True):
        for axes, outcome in zip(row, OUTCOME_TITLES, strict=True):
            rows = segments[(segments["by"] == trait) & (segments["outcome"] == outcome)]
            rows = rows.nlargest(MAX_SEGMENTS, "users").sort_index()
            mean, low, high = _convert_to_percent(rows, "change")
            colors = rows["verdict"].map({"gains": "#0072B2", "loses": "#D55E00"}).fillna("0.7")
            axes.axhline(0, **GUIDE)
            axes.bar(range(len(rows)), mean, color=colors, width=0.7)
            axes.vlines(range(len(rows)), low, high, color="black", linewidth=1)
            labels = rows["segment"]
            if trait != "group":
                labels = labels.str.partition(" ")[2]  # the axis says "decile" or "day"
            axes.set_xticks(range(len(rows)), labels.str[:10])
            axes.set(xlabel=TRAIT_TITLES[trait], ylabel="Change, %")
    return finish(figure, list(OUTCOME_TITLES.values()) * len(traits))


def _convert_to_percent(table: pd.DataFrame, column: str) -> list[pd.Series]:
    baseline = table["control"].where(table["control"] > 0)
    return [100 * table[f"{column}{suffix}"] / baseline for suffix in ("", "_low", "_high")]
