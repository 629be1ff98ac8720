"""The base class of viewers: an environment-specific panel, Lorenz curves and metric history."""

import itertools
from collections.abc import Iterable
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from feedgym.envs.rendering.lorenz import LORENZ_QUANTILES
from feedgym.envs.rendering.metric_history import MetricHistory
from feedgym.utils.array_types import Array

WIDTH, HEIGHT, DPI = 1152, 432, 96  # video codecs require multiples of 16
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00")  # the Okabe–Ito palette
_STYLE = {"font.size": 9, "axes.spines.top": False, "axes.spines.right": False}


class Canvas:
    """Draws axes and labels once, and blits only the `animated` artists for each frame."""

    def __init__(
        self, history: MetricHistory, curves: Iterable[str], unit: str, rounds_per_unit: int = 1
    ) -> None:
        self.animated: list[Any] = []
        self._rounds_per_unit = rounds_per_unit
        with matplotlib.style.context(["default", _STYLE]):  # ignore the user's style
            self.figure = Figure((WIDTH / DPI, HEIGHT / DPI), DPI)
            self._agg = FigureCanvasAgg(self.figure)
            self._caption = self.figure.text(0.012, 0.945, "", size=11, family="monospace")
            self.draw_main_panel(self._add_panel(0.05, 0.32))
            self._draw_lorenz(self._add_panel(0.43, 0.24), curves)
            self._draw_history(self._add_panel(0.72, 0.265), history, unit)
            self.animated += [self._caption, *self._curves.values(), *self._lines.values()]
            for artist in self.animated:
                artist.set_animated(True)
            self._agg.draw()
        self._background = self._agg.copy_from_bbox(self.figure.bbox)

    def draw_main_panel(self, axes: Axes) -> None:
        """Set up the left panel, and add the artists that change to `animated`."""
        raise NotImplementedError

    def update_main_panel(self, latest: dict[str, float]) -> tuple[str, dict[str, Array]]:
        """Update the left panel. Return the caption and the Lorenz curves."""
        raise NotImplementedError

    def render_frame(self, history: MetricHistory) -> Array:
        """Return a uint8 array of shape (height, width, 3)."""
        columns = history.to_columns()
        caption, curves = self.update_main_panel({name: columns[name][-1] for name in columns})
        self._caption.set_text(caption)
        for name, line in self._curves.items():
            line.set_ydata(curves[name])
        for name, line in self._lines.items():
            line.set_data(columns["round"] / self._rounds_per_unit, columns[name])
        self._agg.restore_region(self._background)
        for artist in self.animated:
            self.figure.draw_artist(artist)
        return np.asarray(self._agg.buffer_rgba()).take((0, 1, 2), axis=2)

    def _add_panel(self, left: float, width: float) -> Axes:
        return self.figure.add_axes((left, 0.21, width, 0.64))

    def _draw_lorenz(self, axes: Axes, curves: Iterable[str]) -> None:
        axes.plot([0, 1], [0, 1], ":", color="grey", label="equality")
        axes.set(title="Lorenz curve", xlabel="Least-shown share", ylabel="Share of exposure")
        axes.set(xlim=(0, 1), ylim=(-0.01, 1.01))
        self._curves = _plot_labelled_lines(axes, curves, LORENZ_QUANTILES)

    def _draw_history(self, axes: Axes, history: MetricHistory, unit: str) -> None:
        end = history.rounds / self._rounds_per_unit
        axes.set(title="Metrics so far", xlabel=unit, xlim=(0, end), ylim=(-0.01, 1.01))
        self._lines = _plot_labelled_lines(axes, history.names, np.zeros(0))


def _plot_labelled_lines(axes: Axes, names: Iterable[str], x: Array) -> dict[str, Any]:
    lines = {
        name: axes.plot(x, x, color=colour, label=name)[0]
        for name, colour in zip(names, itertools.cycle(COLOURS))
    }
    position: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.45, -0.15)}
    axes.legend(ncols=3, frameon=False, columnspacing=0.8, handlelength=1.2, **position)
    return lines


def subsample_evenly(rows: Array, max_count: int) -> Array:
    """Return at most `max_count` evenly spaced `rows`, including the first and the last."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), max_count)).round().astype(int)]
