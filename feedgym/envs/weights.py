"""FeedVisibilityWeights-v0: a low-dimensional action space for standard RL algorithms."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from feedgym.config.registry import PLATFORM_FEATURES
from feedgym.envs.ranking import FeedVisibilityEnv
from feedgym.simulation.episode import Simulation
from feedgym.simulation.observation import Observation, to_numeric_action
from feedgym.utils.array_types import Array


def make_weights_observation_space() -> spaces.Box:
    return spaces.Box(0.0, 1.0, (len(PLATFORM_FEATURES),), np.float32)


def get_platform_summary(obs: Mapping[str, Array]) -> Array:
    return obs["platform"]


def validate_weights(action: Any, count: int) -> Array:
    weights = to_numeric_action(action, (count,)).astype(np.float32)
    if not np.isfinite(weights).all():
        raise ValueError("the action has a weight that is NaN or infinite")
    return weights


def compute_weighted_scores(obs: Mapping[str, Array], weights: Any) -> Array:
    features = obs["features"]
    weight_array = validate_weights(weights, features.shape[-1])
    scores = np.zeros(features.shape[:2], features.dtype)
    valid_rows = obs["mask"][:, 0].nonzero()[0]
    rows = slice(valid_rows[-1] + 1 if len(valid_rows) else 0)
    # Not a matrix product: BLAS may round equal rows differently, which would break ties at random.
    scores[rows] = np.einsum("rcf,f->rc", features[rows], weight_array)
    return scores


class FeedVisibilityWeightsEnv(FeedVisibilityEnv):
    """FeedVisibility-v0 with a linear ranker as the action. It takes the same keywords.

    - Observation: only the `platform` block.
    - Action: a weight for each of `feature_names`. A candidate's score is the weighted sum.
    """

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        super().__init__(render_mode, **settings)
        self.observation_space = make_weights_observation_space()
        self.action_space = spaces.Box(-1.0, 1.0, (len(self.feature_names),), np.float32)
        self._full_obs: Observation = {}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, float]]:
        return super().step(self._full_obs and compute_weighted_scores(self._full_obs, action))

    def _build_step_result(self, simulation: Simulation) -> tuple[Any, float, dict[str, float]]:
        self._full_obs, reward, info = super()._build_step_result(simulation)
        return get_platform_summary(self._full_obs), reward, info
