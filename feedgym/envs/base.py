"""The base class of the environments: scalar or vector rewards, the spec and rendering."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from feedgym.envs.rendering.metric_history import MetricHistory
from feedgym.envs.reward import Reward
from feedgym.envs.spec import build_spec
from feedgym.utils.errors import format_unknown_name

if TYPE_CHECKING:
    from feedgym.envs.rendering.canvas import Canvas
    from feedgym.envs.rendering.window import FrameWindow


class BaseEnv(gymnasium.Env[Any, Any]):
    """A subclass calls `_compute_reward` at the end of every reset and step."""

    metadata = {"render_modes": ["rgb_array", "human"], "render_fps": 24}  # noqa: RUF012
    plotted_metrics: ClassVar[tuple[str, ...]]  # the metrics that a frame plots over time
    rounds_per_step = 1
    _spec: EnvSpec | None = None

    # Created on the first render, and never pickled or copied.
    _viewer: "Canvas | None" = None
    _window: "FrameWindow | None" = None

    def __init__(self, reward: Reward, render_mode: str | None, vector_reward: bool) -> None:
        modes = self.metadata["render_modes"]
        if render_mode not in (None, *modes):
            raise ValueError(format_unknown_name("render_mode", render_mode, modes))
        if not isinstance(vector_reward, bool):
            raise ValueError(f"vector_reward must be True or False, not {vector_reward!r}")
        self.render_mode, self.vector_reward = render_mode, vector_reward
        self.reward_names = tuple(reward.weights)
        if vector_reward:  # attribute names that MO-Gymnasium reads
            self.reward_dim = len(self.reward_names)
            self.reward_space = gymnasium.spaces.Box(-np.inf, np.inf, (self.reward_dim,))
        self._reward = reward
        self._history = MetricHistory(self.plotted_metrics, reward.rounds)
        self._reset_reason: str | None = "no episode has started"

    @property
    def spec(self) -> EnvSpec | None:
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        """Wrappers read the episode length here. It is a setting, so the registry lacks it."""
        steps = self._reward.rounds // self.rounds_per_step
        self._spec = spec and build_spec(spec, steps, self._build_spec_kwargs(spec.kwargs))

    def _build_spec_kwargs(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        """Return the constructor's `kwargs` in the form that the spec stores."""
        return kwargs

    def _compute_reward(
        self, info: dict[str, float], term_values: Mapping[str, float], completed_rounds: int
    ) -> Any:
        """Add the reward terms to `info`, record the round for rendering, and return the reward."""
        reward = self._reward.compute_step_reward(term_values, completed_rounds, info)
        is_last_round = completed_rounds == self._reward.rounds
        self._reset_reason = "the episode has ended" if is_last_round else None
        if self.render_mode:
            self._history.record(info, completed_rounds)
            if self.render_mode == "human":
                self.render()
        return self._reward.to_vector(info) if self.vector_reward else reward

    def _create_viewer(self) -> "Canvas":
        raise NotImplementedError

    def render(self) -> Any:
        if self.render_mode is None:
            gymnasium.logger.warn('to render, make the environment with render_mode="rgb_array"')
            return None
        if not self._history.rows:
            raise gymnasium.error.ResetNeeded("call reset: no episode has started")
        self._viewer = self._viewer or self._create_viewer()
        frame = self._viewer.render_frame(self._history)
        if self.render_mode == "rgb_array":
            return frame
        from feedgym.envs.rendering.window import FrameWindow

        self._window = self._window or FrameWindow(frame, self.metadata["render_fps"])
        self._window.show(frame)
        return None

    def close(self) -> None:
        if self._window:
            self._window.close()
        self._viewer = self._window = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_viewer": None, "_window": None}
