"""The training objective: a weighted reward, subject to constraints on metrics."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np

from feedgym.api.envs import compute_reinforcement_cost
from feedgym_baselines.validators import check_parameter

Metrics = Mapping[str, float]


class Objective:
    """A Lagrangian relaxation: each constraint adds its metric to `weights`, with a multiplier."""

    def __init__(self, reward: Metrics, at_most: Metrics | None, at_least: Metrics | None) -> None:
        self.reward = dict(reward)
        self.constraints: list[tuple[str, int, float]] = []  # metric, +1 (upper) or −1, bound
        for option, sign, bounds in (("at_most", 1, at_most), ("at_least", -1, at_least)):
            if not isinstance(bounds, Mapping | None):
                raise ValueError(f"{option} must map metric names to bounds, not be {bounds!r}")
            for name, bound in (bounds or {}).items():
                check_parameter(f"{option}[{name!r}]", bound)
                self.constraints.append((name, sign, float(bound)))
        for name, lower in (at_least or {}).items():
            if lower > (upper := (at_most or {}).get(name, math.inf)):
                raise ValueError(f"at_least[{name!r}]={lower} exceeds at_most[{name!r}]={upper}")
        self.scale = max(map(abs, self.reward.values()))
        if not self.scale:
            raise ValueError(f"reward={self.reward} requires a nonzero weight for training")
        self.weights: dict[str, float] = {}  # mutated, because the learner shares this object
        self.set_multipliers([0.2 * self.scale] * len(self.constraints))

    def set_multipliers(self, multipliers: list[float]) -> None:
        self.multipliers = multipliers
        self.weights.clear()
        self.weights.update(self.reward)
        for (name, sign, _), multiplier in zip(self.constraints, multipliers, strict=True):
            self.weights[name] = self.weights.get(name, 0.0) - sign * multiplier

    def update_multipliers(self, metrics: Metrics, episode_count: int) -> None:
        """Take a dual ascent step on the log multipliers, with a decaying step size."""
        steps = np.tanh(4 * np.array(self._compute_residuals(metrics))) / (2 + episode_count / 3)
        self.set_multipliers((self.multipliers * np.exp(steps)).tolist())

    def compute_violation(self, metrics: Metrics) -> float:
        return sum(max(0.0, residual) for residual in self._compute_residuals(metrics))

    def is_better(self, metrics: Metrics, other: Metrics) -> bool:
        """Compare by constraint violation first, and then by mean reward."""
        keys = [(-self.compute_violation(each), each["mean_reward"]) for each in (metrics, other)]
        return keys[0] > keys[1]

    def _compute_residuals(self, metrics: Metrics) -> list[float]:
        """Return each constraint's excess, relative to its bound; negative if it is satisfied."""
        values = {**metrics, "reinforcement": compute_reinforcement_cost(metrics)}
        return [
            sign * (values[name] - bound) / max(abs(bound), 0.01)
            for name, sign, bound in self.constraints
        ]


class ShapedReward(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Replaces the reward with `shape_reward(reward, truncated, info)`. `info` is unchanged."""

    def __init__(self, env: Any, shape_reward: Callable[[float, bool, Metrics], float]) -> None:
        super().__init__(env)
        self.shape_reward = shape_reward

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, self.shape_reward(float(reward), truncated, info), terminated, truncated, info
