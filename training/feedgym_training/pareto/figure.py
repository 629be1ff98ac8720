"""The frontier as a figure."""

from typing import TYPE_CHECKING

import pandas as pd

from feedgym_baselines.reports.descriptions import format_heading
from feedgym_baselines.reports.style import GUIDE, curve, finish, panels, policy_styles
from feedgym_training.pareto import tuning

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw_frontier(table: pd.DataFrame, runs: pd.DataFrame, gain: str, cost: str) -> "Figure":
    """Plot the Pareto frontier and the relative gain at equal cost, with 95% intervals."""
    figure, ((frontier_axes, lead_axes),) = panels(1, 2, width=10, height=3.8)
    families = {f"{family}, tuned": family for family in tuning.FAMILIES}
    styles = policy_styles(dict.fromkeys([*table["policy"], *families]))
    means = runs.groupby(["family", "policy"])[[gain, cost]].mean()
    for label, family in families.items():
        hull = tuning.compute_upper_envelope(means.loc[family], gain, cost)
        curve(frontier_axes, label, styles, hull[cost], hull[gain], linewidth=1, markersize=3)
    for label, rows in table.groupby("policy", sort=False):
        for axes, name, scale in ((frontier_axes, gain, 1), (lead_axes, "lead", 100)):
            values, margins = scale * rows[name], scale * rows[f"{name}_margin"]
            curve(axes, str(label), styles, rows[cost], values, zorder=3)
            axes.vlines(rows[cost], values - margins, values + margins, styles[label]["color"])

    paper = means.loc["paper"]
    frontier_axes.plot(paper[cost], paper[gain], ".", color="black")
    for point, group in paper.groupby([paper[cost].round(2), paper[gain].round(2)]):
        # UCF and ICF often coincide, just to the left of RC.
        side, shift = ("right", -6) if len(group) > 1 else ("left", 6)
        text = {"textcoords": "offset points", "fontsize": "small", "ha": side}
        frontier_axes.annotate(", ".join(group.index), point, (shift, 3), **text)

    lead_axes.axhline(0, **GUIDE)
    extrapolated = table[table[cost] < table[f"baseline_{cost}"] - 1e-9]
    if len(extrapolated):
        marker_style = {"color": "black", "markerfacecolor": "white", "zorder": 4}
        legend_label = "Fairer than any baseline: set against the fairest"
        lead_axes.plot(
            extrapolated[cost], 100 * extrapolated["lead"], "o", label=legend_label, **marker_style
        )
        lead_axes.legend(loc="best", fontsize="small", handlelength=1)
    gain_label, cost_label = format_heading(gain), format_heading(cost)
    frontier_axes.set(xlabel=f"{cost_label} (lower is fairer)", ylabel=gain_label, xlim=0)
    lead_axes.set(xlabel=cost_label, ylabel=f"More {gain} (%)", xlim=0)
    titles = f"{gain_label} against inequality", "Lead over the best baseline at equal Gini"
    return finish(figure, titles, styles)
