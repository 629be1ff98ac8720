"""The page's empty Bokeh charts. The page's script looks up their data sources by name."""

from collections.abc import Iterable
from typing import Any

from bokeh.embed import components
from bokeh.models import ColumnDataSource, HoverTool, NumeralTickFormatter, Range1d
from bokeh.plotting import figure
from bokeh.transform import log_cmap

from feedgym_baselines.explorer.comparison import ARMS, CUMULATIVE_METRICS, WEEKLY_METRICS
from feedgym_baselines.reports.descriptions import format_heading

# Colour-blind safe. B is dashed, so that A stays visible where the lines overlap.
_STYLES: list[Any] = [{"color": "#D55E00"}, {"color": "#0072B2", "line_dash": [6, 3]}]
_AXIS_MIN = 0.7  # below the initial exposure, so that every item has a bar


def embed_charts() -> dict[str, Any]:
    """Return each panel's Bokeh script and HTML elements."""
    charts = {"loop": [_create_loop_chart()], "comparison": _create_comparison_charts()}
    return {panel: components(plots) for panel, plots in charts.items()}


def _create_loop_chart() -> Any:
    y_range = Range1d(start=_AXIS_MIN, end=10, name="exposure_range")
    labels = "Item", "Exposure (logarithmic scale)"
    plot = _create_plot("", *labels, 400, y_axis_type="log", y_range=y_range)
    colors: Any = log_cmap("exposure", "Viridis256", low=1, high=10)
    colors.transform.name = "exposure_colors"
    items = _create_source("items", ["item", "exposure"])
    plot.vbar("item", 0.8, "exposure", _AXIS_MIN, source=items, color=colors)
    plot.add_tools(HoverTool(tooltips="Item @item: exposure @exposure"))
    plot.yaxis.formatter = NumeralTickFormatter(format="0,0")
    plot.x_range.range_padding, plot.xgrid.visible = 0.02, False
    return plot


def _create_comparison_charts() -> list[Any]:
    cumulative, weekly, lorenz, degree, switches = (
        [_create_source(f"{name}_{arm}", columns) for arm in ARMS]
        for name, columns in (
            ("time", ["day", *CUMULATIVE_METRICS]),
            ("weeks", ["day", *WEEKLY_METRICS]),
            ("lorenz", ["share", "creators", "contents"]),
            ("degree", ["degree", "impressions", "creators"]),
            ("switch", ["day"]),
        )
    )
    day_range = Range1d(start=0, end=1, name="day_range")

    def plot_series(metric: str, suffix: str, sources: Any, preposition: str) -> Any:
        plot = _create_plot(format_heading(metric) + suffix, "Day", "", 210, x_range=day_range)
        tooltip = f"@{metric}{{0.000}} {preposition} day @day{{0.[0]}}"
        _add_lines(plot, sources, "day", metric, tooltip)
        for source, style in zip(switches, _STYLES, strict=True):
            plot.vspan("day", source=source, color=style["color"], line_dash="dotted", line_width=2)
        return plot

    charts = [plot_series(metric, ", so far", cumulative, "by") for metric in CUMULATIVE_METRICS]
    for index, metric in enumerate(WEEKLY_METRICS, len(WEEKLY_METRICS)):
        plot = plot_series(metric, " within each week", weekly, "in the week to")
        charts.insert(index, _add_markers(plot, weekly, "day", metric))  # below the cumulative one
    for unit in ("creators", "contents"):
        labels = f"Share of {unit}, least shown first", "Share of impressions"
        charts.append(plot := _create_plot(f"Lorenz curve of {unit}", *labels, 270, x_range=(0, 1)))
        plot.line([0, 1], [0, 1], color="grey", line_dash="dotted")
        tooltip = f"the least-shown @share{{0%}} have @{unit}{{0.0%}}"
        _add_lines(plot, lorenz, "share", unit, tooltip)
    labels = "Degree (followers at the start)", "Mean impressions"
    charts.append(plot := _create_plot("Visibility by degree", *labels, 270))
    tooltip = "@impressions{0,0} near degree @degree (@creators creators)"
    _add_lines(plot, degree, "degree", "impressions", tooltip)
    _add_markers(plot, degree, "degree", "impressions").y_range.start = 0
    return charts


def _add_lines(plot: Any, sources: list[ColumnDataSource], x: str, y: str, tooltip: str) -> None:
    for arm, source, style, side in zip(ARMS, sources, _STYLES, ("above", "below"), strict=True):
        line = plot.line(x, y, source=source, line_width=2, **style)
        hover: Any = {"mode": "vline", "attachment": side, "line_policy": "nearest"}
        plot.add_tools(HoverTool(renderers=[line], tooltips=f"{arm}: {tooltip}", **hover))


def _add_markers(plot: Any, sources: list[ColumnDataSource], x: str, y: str) -> Any:
    for source, style in zip(sources, _STYLES, strict=True):
        plot.scatter(x, y, source=source, color=style["color"], size=5)
    return plot


def _create_source(name: str, columns: Iterable[str]) -> ColumnDataSource:
    return ColumnDataSource(data={column: [] for column in columns}, name=name)


def _create_plot(title: str, x_label: str, y_label: str, height: int, **options: Any) -> Any:
    options |= {"height": height, "sizing_mode": "stretch_width", "toolbar_location": None}
    plot = figure(title=title, x_axis_label=x_label, y_axis_label=y_label, tools="", **options)
    plot.axis.axis_label_text_font_style = "normal"
    plot.axis.minor_tick_line_color = None
    return plot
