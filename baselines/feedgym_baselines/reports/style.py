"""Figure styles: colour-blind safe colours, with dashes and markers for greyscale print."""

import io
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from feedgym_baselines.reports.labels import compute_text_width, shorten_labels, wrap_label

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Styles = Mapping[str, Mapping[str, Any]]  # label: keywords of `Axes.plot`
FORMATS = ("png", "svg", "pdf")
GUIDE: Any = {"color": "0.75", "linewidth": 0.8}  # for zero lines and diagonals

_PAPER_STYLES = {  # Okabe and Ito's palette
    "RC": ("#000000", "--", "o"),
    "P": ("#D55E00", "-", "s"),
    "UCF": ("#009E73", "-.", "^"),
    "ICF": ("#56B4E9", ":", "v"),
    "F": ("#0072B2", "--", "D"),
    "FP": ("#CC79A7", "-", "P"),
    "LR": ("#E69F00", "-.", "X"),
}
# That palette and Paul Tol's, ordered so that the first few differ the most.
_COLOURS = ("#332288", "#E69F00", "#009E73", "#882255", "#56B4E9", "#999933", "#888888",
            "#D55E00", "#CC79A7", "#000000", "#0072B2", "#663300", "#AA44EE")  # fmt: skip
_MARKERS = "os^DvPX<>p*hdH"
_DASHES = ("-", "--", "-.", ":")
# Matplotlib's own font lacks Chinese, Japanese and Korean. These come with the common systems.
_CJK_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Zen Hei", "Droid Sans Fallback",
              "PingFang SC", "Hiragino Sans GB", "Arial Unicode MS", "Microsoft YaHei",
              "Malgun Gothic")  # fmt: skip
_RC_PARAMS: Any = {
    "font.size": 10,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "legend.handlelength": 3,
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,  # publishers reject the default, Type 3
    "savefig.dpi": 200,
    "svg.hashsalt": "feedgym",  # equal figures give equal files
    "text.parse_math": False,  # labels are user input
}
_METADATA: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}  # undated


def policy_styles(labels: Iterable[str], paper_feeds: Mapping[str, str] | None = None) -> Styles:
    """Return `Axes.plot` keywords by label. The first thirteen have distinct colours.

    Args:
        labels: The labels of the policies.
        paper_feeds: Maps labels to the paper's policies, whose styles are fixed. By default, labels
            are matched by name.
    """
    labels, unused = list(labels), dict(_PAPER_STYLES)
    names = {label: label for label in labels} if paper_feeds is None else paper_feeds
    fixed = {label: unused.pop(names[label]) for label in labels if names.get(label) in unused}
    used = {part for style in fixed.values() for part in style}
    colours = sorted(_COLOURS, key=used.__contains__)
    markers = sorted(_MARKERS, key=used.__contains__)
    others = zip(*map(itertools.cycle, (colours, _DASHES, markers)), strict=False)
    keys = ("color", "linestyle", "marker")
    return {name: dict(zip(keys, fixed.get(name) or next(others), strict=True)) for name in labels}


def render_figure(
    draw: Callable[[], "Figure"], formats: Sequence[str] = FORMATS
) -> dict[str, bytes]:
    """Call `draw` in the report style, and return the encoded figure in each of `formats`."""
    import matplotlib.style
    from matplotlib.font_manager import get_font_names
    from matplotlib.text import Text

    installed = set(get_font_names())
    fonts = {"font.family": ["DejaVu Sans", *(name for name in _CJK_FONTS if name in installed)]}
    images = {}
    with matplotlib.style.context(["default", _RC_PARAMS, fonts]):
        figure = draw()
        if any(compute_text_width(t.get_text()) > len(t.get_text()) for t in figure.findobj(Text)):
            matplotlib.rcParams["pdf.fonttype"] = 3  # the CJK fonts are not all TrueType
        for suffix in formats:
            figure.savefig(file := io.BytesIO(), format=suffix, metadata=_METADATA.get(suffix))
            images[suffix] = file.getvalue()
            figure.set_layout_engine(None)  # layout takes longer than rendering
    return images


def panels(
    rows: int, columns: int, width: float = 9.5, height: float = 3.3
) -> tuple["Figure", Any]:
    """Create a figure, and return it with a 2-D array of its subplots.

    Args:
        rows: The number of subplot rows.
        columns: The number of subplot columns.
        width: The figure's width, in inches.
        height: The height of one row, in inches.
    """
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, rows * height + 0.4), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def curve(
    axes: Any, label: str, styles: Styles, x: Any, y: Any, low: Any = None, high: Any = None,
    **style: Any,
) -> None:  # fmt: skip
    """Plot a line with its confidence band.

    Args:
        axes: The subplot.
        label: The key in `styles`.
        styles: The result of `policy_styles`.
        x: The x values.
        y: The y values. The line breaks at NaN.
        low: The lower bounds.
        high: The upper bounds.
        **style: Keywords of `Axes.plot`. `linestyle=""` gives markers with error bars.
    """
    style = {**styles[label], "markevery": max(1, len(x) // 12), **style}
    if not style["linestyle"]:
        style["markevery"] = 1
    axes.plot(x, y, gid=label, **style)
    if low is not None and style["linestyle"]:
        alpha = 0.18 if len(styles) < 8 else 0.1  # many overlapping bands become opaque
        axes.fill_between(x, low, high, color=style["color"], alpha=alpha, linewidth=0, zorder=0.5)
    elif low is not None:
        axes.vlines(x, low, high, color=style["color"])


def finish(figure: "Figure", titles: Iterable[str], styles: Styles | None = None) -> "Figure":
    """Add lettered subplot titles and a legend, and return `figure`.

    Args:
        figure: The figure from `panels`.
        titles: One title per subplot.
        styles: The labels for the legend; only those plotted with `curve` appear.
    """
    for index, (axes, title) in enumerate(zip(figure.axes, titles, strict=False)):
        width = int(9 * figure.get_figwidth() / axes.get_gridspec().ncols)  # type: ignore[union-attr]
        letter = f"({chr(ord('a') + index)}) " if len(figure.axes) > 1 else ""
        axes.set_title(wrap_label(letter + title, width))
    lines = {line.get_gid(): line for axes in figure.axes for line in axes.lines}
    names = {label: name for label, name in shorten_labels(styles or ()).items() if label in lines}
    if names:
        entry_width = max(map(compute_text_width, names.values())) + 9
        max_columns = int(11 * figure.get_figwidth()) // entry_width
        rows = math.ceil(len(names) / max(1, max_columns))
        figure.set_figheight(figure.get_figheight() + 0.22 * (rows - 1))
        handles, columns = [lines[label] for label in names], math.ceil(len(names) / rows)
        figure.legend(handles, names.values(), loc="outside upper center", ncols=columns)
    return figure


def set_log_scale(axes: Any, axis_names: str = "x") -> None:
    """Make the axes "x", "y" or "xy" logarithmic, with plain ticks. Call it after plotting."""
    for name in axis_names:
        axes.set(**{f"{name}scale": "log"})
        axis = getattr(axes, f"{name}axis")
        axis.set_major_formatter(lambda x, _: _format_power(x) if x < 0.005 else f"{x:,.10g}")
        low, high = axis.get_view_interval()
        if high > 200 * low:
            axis.set_ticks([], minor=True)
        else:
            axis.set_minor_formatter(lambda x, _: f"{x:,.10g}" if f"{x:e}"[0] == "3" else "")


def _format_power(x: float) -> str:
    return "10" + f"{math.log10(x):.0f}".translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
