"""The viewer of PopularityLoop-v0: a bar chart of exposure by item."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm
from matplotlib.ticker import StrMethodFormatter

from feedgym.envs.rendering.canvas import Canvas, subsample_evenly
from feedgym.envs.rendering.lorenz import interpolate_lorenz
from feedgym.envs.rendering.metric_history import MetricHistory
from feedgym.utils.array_types import Array

MAX_BARS = 150
_Y_MIN = 0.7  # below the initial exposure, so that every item has a bar


class LoopViewer(Canvas):
    def __init__(self, env: Any, history: MetricHistory) -> None:
        self._env = env
        super().__init__(history, ("items",), "Round")

    def draw_main_panel(self, axes: Axes) -> None:
        items, y_max = self._env.settings.n_items, max(self._env.settings.rounds + 1, 10)
        bar_count = min(items, MAX_BARS)
        self._corners = np.full((bar_count, 4, 2), _Y_MIN)
        self._corners[..., 0] = (
            (np.arange(bar_count)[:, None] + [0, 0, 0.85, 0.85]) * items / bar_count
        )
        self._bars = PolyCollection([], cmap="viridis", norm=LogNorm(1, y_max), linewidths=0)
        self._bars.set_snap(False)
        self.animated.append(axes.add_collection(self._bars))
        axes.set(title="Exposure", xlabel="Items, most exposed first", yscale="log")
        axes.set(xlim=(0, items), ylim=(_Y_MIN, y_max))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.minorticks_off()

    def update_main_panel(self, latest: dict[str, float]) -> tuple[str, dict[str, Array]]:
        heights = subsample_evenly(np.sort(self._env.exposure)[::-1], MAX_BARS)
        self._corners[:, 1:3, 1] = heights[:, None]
        self._bars.set_verts(list(self._corners))
        self._bars.set_array(heights)
        caption = (
            f"round {self._env.round:<7,} Gini {latest['gini']:.3f}   "
            f"top-10% share {latest['top10_share']:5.1%}   long tail {latest['long_tail']:5.1%}"
        )
        return caption, {"items": interpolate_lorenz(self._env.exposure)}
