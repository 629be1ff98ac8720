"""FeedVisibilityDaily-v0: one action per day, which reweights the estimated relevance."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from feedgym.config.registry import PLATFORM_FEATURES, READER_FEATURES
from feedgym.engine.stages.scoring import Scorer
from feedgym.envs.ranking import FeedVisibilityEnv
from feedgym.envs.weights import validate_weights
from feedgym.simulation.episode import Simulation
from feedgym.simulation.observation import Observation, get_feature_column
from feedgym.utils.array_types import Array

# The change in log score per unit of a feature, for an action of 1. Features with low variance
# between candidates have larger scales, so that a random action perturbs a ranking moderately.
FEATURE_SCALES = {
    "age": 1.0,
    "popularity": 1.0,
    "impressions": 1.0,
    "followers": 1.0,
    "exposure": 4.0,
    "recent_exposure": 4.0,
    "followed": 0.5,
    "bait": 2.0,
}
DAILY_FEATURES = ("estimated_relevance", *FEATURE_SCALES)
_WEIGHT_COUNT = len(FEATURE_SCALES)

_FROM_PLATFORM = "catalogue", "content_gini", "creator_gini", "content_coverage", "creator_coverage"
SUMMARY_FEATURES = ("day", "readers", "response_rate", *_FROM_PLATFORM)
_DAY_HALF_SATURATION = 30  # the day is encoded as day / (day + 30), for any episode length

_PLATFORM_COLUMNS = [PLATFORM_FEATURES.index(name) for name in _FROM_PLATFORM]
_SIN, _COS = map(PLATFORM_FEATURES.index, ("hour_sin", "hour_cos"))
_PRESENT, _RESPONSE_RATE = map(READER_FEATURES.index, ("present", "response_rate"))


def make_daily_observation_space() -> spaces.Box:
    return spaces.Box(-1.0, 1.0, (len(SUMMARY_FEATURES),), np.float32)


def make_daily_action_space() -> spaces.Box:
    return spaces.Box(-1.0, 1.0, (len(FEATURE_SCALES),), np.float32)


def is_valid_daily_summary(summaries: Array) -> bool:
    """Return whether `DailyController.observe` can produce every row of `summaries` exactly.

    Standardized values often stay within the bounds, but they do not encode an integer day.
    """
    fractions = (summaries + 1) / 2
    if not (np.all((fractions >= 0) & (fractions <= 1)) and np.all(fractions[..., 0] < 1)):
        return False
    fractions = fractions.astype(np.float64)
    days = np.rint(_DAY_HALF_SATURATION * fractions[..., 0] / (1 - fractions[..., 0]))
    fractions[..., 0] = days / (days + _DAY_HALF_SATURATION)
    return np.array_equal(_encode_fractions(fractions), summaries)


def _encode_fractions(fractions: Any) -> Array:
    return 2 * np.array(fractions, np.float32) - 1


class DailyController:
    """Computes daily summaries and scores for one episode, from its full observations.

    Pass every observation to `observe` in order. When it returns a summary, call `decide`.
    """

    def __init__(self) -> None:
        self._day = 0
        self.reader_blocks: list[Array] = []  # of the rounds since the last summary

    def observe(self, obs: Mapping[str, Array]) -> Array | None:
        """Return the summary if this round starts a day, and otherwise None."""
        platform = obs["platform"]
        self.reader_blocks.append(obs["readers"])
        if platform.item(_SIN) != 0.5 or platform.item(_COS) != 1.0:
            return None
        rows = np.concatenate(self.reader_blocks)
        readers = rows[:, _PRESENT].sum()
        fractions = [
            self._day / (self._day + _DAY_HALF_SATURATION),
            readers / len(rows),
            rows[:, _RESPONSE_RATE].sum() / max(readers, 1),
            *platform[_PLATFORM_COLUMNS],
        ]
        self._day, self.reader_blocks = self._day + 1, []
        self._columns = np.array([get_feature_column(obs, f) for f in DAILY_FEATURES], np.uint64)
        return _encode_fractions(fractions)

    def set_action(self, action: Any) -> None:
        """Set the day's weights from `action`, clipped to the action space."""
        weights = validate_weights(action, _WEIGHT_COUNT).clip(-1, 1) * [*FEATURE_SCALES.values()]
        self.scorer = Scorer(_score_candidates, self._columns, weights, 0.0)

    def compute_scores(self, obs: Mapping[str, Array]) -> Array:
        return self.scorer(obs["features"], obs["mask"])


def _score_candidates(
    candidates: Array, columns: Array, weights: Array, scores: Array, _: Array
) -> None:
    """Multiplicative, not additive, so that an action has the same effect at any base relevance."""
    for row in range(len(candidates)):
        values, exponent = candidates[row], 0.0
        for index in range(_WEIGHT_COUNT):
            exponent += weights[index] * values[columns[index + 1]]
        scores[row] = exponent
    for row in range(len(candidates)):
        scores[row] = candidates[row, columns[0]] * math.exp(scores[row])


class FeedVisibilityDailyEnv(FeedVisibilityEnv):
    """FeedVisibility-v0 with one step per day. It takes the same keyword arguments.

    - Observation: the day, the previous day's reader count and response rate, and five platform
      features, each between −1 and 1.
    - Action: a weight between −1 and 1 per feature in `FEATURE_SCALES`. For a day, a candidate's
      score is its estimated relevance × exp(Σ weight × scale × feature), so zero equals Greedy.
    - Reward: the mean reward of the day's rounds in FeedVisibility-v0.
    """

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        for name in ("features", "identities"):
            if settings.get(name):
                raise ValueError(f"{name} can have no effect here: the observation is a summary")
        overrides: dict[str, Any] = {"features": DAILY_FEATURES, "identities": False}
        super().__init__(render_mode, **settings | overrides)
        self.observation_space = make_daily_observation_space()
        self.action_space = make_daily_action_space()
        self.rounds_per_step = self.settings.rounds_per_day
        self._controller = DailyController()
        self._full_obs: Observation = {}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, float]]:
        if self._reset_reason:
            raise ResetNeeded(f"call reset: {self._reset_reason}")
        controller, simulation = self._controller, self.simulation
        controller.set_action(action)
        self._reset_reason = "the last step raised an exception"
        simulation.serve(controller.compute_scores(self._full_obs))
        simulation.finish_round()
        reader_blocks = simulation.run_compiled(controller.scorer, self.rounds_per_step - 1)
        controller.reader_blocks.extend(reader_blocks)
        summary, reward, info = self._build_step_result(simulation)
        return summary, reward, False, self._reset_reason is not None, info

    def _build_step_result(self, simulation: Simulation) -> tuple[Any, float, dict[str, float]]:
        if simulation.round == 0:
            self._controller = DailyController()
        self._full_obs, reward, info = super()._build_step_result(simulation)
        return self._controller.observe(self._full_obs), reward, info
