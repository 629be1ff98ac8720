"""A Matplotlib window that shows frames, for render_mode="human"."""

import time

from matplotlib import pyplot

from feedgym.envs.rendering.canvas import DPI, HEIGHT, WIDTH
from feedgym.utils.array_types import Array


class FrameWindow:
    def __init__(self, frame: Array, frames_per_second: int) -> None:
        self._figure = pyplot.figure(figsize=(WIDTH / DPI, HEIGHT / DPI), dpi=DPI)
        axes = self._figure.add_axes((0, 0, 1, 1))
        axes.set_axis_off()
        self._image = axes.imshow(frame, interpolation="none")
        self._interval, self._shown_at = 1 / frames_per_second, 0.0
        self._figure.show()

    def show(self, frame: Array) -> None:
        if not pyplot.fignum_exists(self._figure.number):
            return  # the user closed the window, but the episode continues
        self._image.set_data(frame)
        self._figure.canvas.draw_idle()
        self._figure.canvas.flush_events()
        time.sleep(max(0.0, self._shown_at + self._interval - time.monotonic()))
        self._shown_at = time.monotonic()

    def close(self) -> None:
        pyplot.close(self._figure)
