"""PopularityLoop-v0: a minimal model of the popularity feedback loop."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from pydantic import model_validator

from feedgym import metrics
from feedgym.envs.base import BaseEnv
from feedgym.envs.reward import Reward
from feedgym.envs.reward_terms import include_empty_slots
from feedgym.simulation.observation import Observation, to_numeric_action
from feedgym.utils import limits
from feedgym.utils.errors import validate_keywords
from feedgym.utils.fields import ValidatedModel, Weights, setting_field

if TYPE_CHECKING:
    from feedgym.envs.rendering.canvas import Canvas

LOOP_METRICS = ("gini", "top10_share", "long_tail")
MAX_ITEMS = 1_000_000


class LoopSettings(ValidatedModel):
    n_items: int = setting_field(72, "Number of items in the catalogue", ge=1, le=MAX_ITEMS)
    feed_size: int = setting_field(5, "Distinct items per feed", ge=1, le=limits.MAX_FEED_SIZE)
    rounds: int = setting_field(1000, "Episode length in rounds", ge=1, le=limits.MAX_ROUNDS)
    reward: Weights = setting_field({"gini": -1.0}, "Weight of each reward term", min_length=1)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.feed_size > self.n_items:
            raise ValueError(f"feed_size ({self.feed_size}) exceeds n_items ({self.n_items})")
        return self


class PopularityLoopEnv(BaseEnv):
    """A fixed catalogue in which only recommendations change exposure. One step is one round.

    - Observation: `log_exposure` of each item, whose exposure starts at 1, and `feed_size`.
    - Action: a score per item. The top `feed_size` gain one unit of exposure, with ties broken by
      the lower index. Minus infinity excludes an item.
    - Reward: as in FeedVisibility-v0, with the terms `gini`, `top10_share` and `long_tail`.
    - Episode end: truncation after `rounds`. The environment is deterministic.

    Args:
        render_mode: "rgb_array", "human" or None.
        vector_reward: Whether to return the weighted reward terms as a vector.
        **settings: `n_items`, `feed_size`, `rounds` and `reward`.
    """

    plotted_metrics = LOOP_METRICS

    def __init__(
        self, render_mode: str | None = None, vector_reward: bool = False, **settings: Any
    ) -> None:
        validate_keywords(settings, LoopSettings.model_fields)
        self.settings = LoopSettings(**settings)
        item_count, rounds = self.settings.n_items, self.settings.rounds
        reward = Reward(self.settings.reward, LOOP_METRICS, rounds)
        super().__init__(reward, render_mode, vector_reward)
        self.observation_space = spaces.Dict(
            log_exposure=spaces.Box(0, np.ceil(np.log1p(rounds)), (item_count,), np.float64),
            feed_size=spaces.Box(0, item_count, (1,), np.int64),
        )
        self.action_space = spaces.Box(-1.0, 1.0, (item_count,), np.float32)
        self._reset_state()

    def _reset_state(self) -> None:
        self.round = self._empty_slots = 0
        self.exposure = np.ones(self.settings.n_items, np.int64)
        self.last_feed = np.zeros(0, np.int64)  # item indices in rank order

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, float]]:
        super().reset(seed=seed)
        self._reset_state()
        obs, _, info = self._build_step_result()
        return obs, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, float]]:
        if self._reset_reason:
            raise ResetNeeded(f"call reset: {self._reset_reason}")
        scores = to_numeric_action(action, self.exposure.shape).astype(np.float64)
        if not (valid := scores < np.inf).all():
            raise ValueError(f"the action has NaN or +inf, for item {valid.argmin()}")
        top_items = np.argsort(-scores, kind="stable")[: self.settings.feed_size]
        self.last_feed = top_items[scores[top_items] > -np.inf]
        self.exposure = self.exposure.copy()  # callers may hold a reference to the old array
        self.exposure[self.last_feed] += 1
        self._empty_slots += self.settings.feed_size - len(self.last_feed)
        self.round += 1
        obs, reward, info = self._build_step_result()
        return obs, reward, False, self._reset_reason is not None, info

    def resize_feed(self, feed_size: int) -> Observation:
        """Change the feed size for all later steps.

        Args:
            feed_size: The new number of items per feed.

        Returns:
            The updated observation.
        """
        self.settings = LoopSettings(**{**self.settings.model_dump(), "feed_size": feed_size})
        return self._build_observation()

    def _build_observation(self) -> Observation:
        return {
            "log_exposure": np.log(self.exposure),
            "feed_size": np.array([self.settings.feed_size], np.int64),
        }

    def _build_step_result(self) -> tuple[Observation, Any, dict[str, float]]:
        info = {
            "gini": metrics.gini(self.exposure),
            "top10_share": metrics.top_share(self.exposure),
            "long_tail": metrics.long_tail(self.exposure - 1),
        }
        # An empty slot counts as the worst value, which is 1 for each of these metrics.
        counts = int(self.exposure.sum()), self._empty_slots
        values = {name: include_empty_slots(info[name], 1.0, *counts) for name in self.reward_names}
        reward = self._compute_reward(info, values, self.round)
        return self._build_observation(), reward, info

    def _create_viewer(self) -> "Canvas":
        from feedgym.envs.rendering.popularity_loop import LoopViewer

        return LoopViewer(self, self._history)
