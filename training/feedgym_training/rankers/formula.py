"""The ranker that `SearchLearner` optimizes: a formula with four weights per feature.

The value of a candidate at rank k is

    probability × (1 + coupling × bonus) / k^attention_decay  +  bonus / k^bonus_decay

`probability` is a logistic model of a response, given examination. `bonus` models all other effects
of an impression: a sum of per-feature quadratics, scaled by the reader and platform state.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feedgym.api.kernels import kernel, select_top_columns
from feedgym.api.simulation import Observation, PlatformFeature, ReaderFeature
from feedgym.api.utils import Array
from feedgym_baselines.policies.runtime.feature_guard import get_feature_table
from feedgym_baselines.policies.runtime.observation_blocks import get_feed_size
from feedgym_training.rankers.assignment import CURVES, assign_slots
from feedgym_training.rankers.base import LearnedRanker, count_readers

# The rows of a formula's weights. Each has a column for every feature.
RESPONSE, CENTRE, LINEAR, SQUARE = range(4)
WEIGHT_ROWS = ("response", "centre", "linear", "square")
ESTIMATE_FEATURE = "estimated_relevance"  # a probability, so its log odds are an input too
EPSILON = 1e-6  # keeps log odds finite
_BONUS, _PROBABILITY = CURVES[1:]  # the output index of each term
_CURVE_COUNT = len(CURVES)


class Constants(NamedTuple):
    """The parameters that belong to no feature. The field names are public, through `formula`."""

    intercept: float = 0.0  # of the response's log odds
    estimate_weight: float = 0.0  # the coefficient of the estimate's log odds
    trust: float = 1.0  # scales the features' contribution to the log odds
    attention_decay: float = 0.0
    bonus_decay: float = 0.0
    coupling: float = 0.0
    bend: float = 0.0  # the sum s of the quadratics becomes s + bend × s², so features interact
    # The logarithm of the bonus's scale is `scale`, plus each weight below times (its value − ½).
    scale: float = 0.0
    following: float = 0.0
    response_rate: float = 0.0
    time_away: float = 0.0
    mean_exposure: float = 0.0


class FormulaRanker(LearnedRanker, pointwise=True):
    """`weights` is (`WEIGHT_ROWS`, `trained_on`), and `constants` has the fields of `Constants`."""

    def __init__(self, weights: Array, constants: Array, names: Sequence[str], **options: Any):
        super().__init__(names, **{"temperature": 0.01, **options})
        self.weights, self.constants = weights, constants
        self.features = self.trained_on
        self._estimate_index = names.index(ESTIMATE_FEATURE) if ESTIMATE_FEATURE in names else -1

    def get_arrays(self) -> dict[str, Array]:
        return {"weights": self.weights, "constants": self.constants}

    def has_consistent_shapes(self) -> bool:
        shapes = (len(WEIGHT_ROWS), len(self.trained_on)), (len(Constants._fields),)
        return (self.weights.shape, self.constants.shape) == shapes

    def formula(self) -> dict[str, Any]:
        """Return every parameter by name: the constants, and then each feature's weights."""
        columns = (
            dict(zip(WEIGHT_ROWS, column, strict=True)) for column in self.weights.T.tolist()
        )
        named = dict(zip(self.trained_on, columns, strict=True))
        return Constants(*self.constants.tolist())._asdict() | named

    def get_discounts(self, feed_size: int) -> Array:
        constants = Constants(*self.constants.tolist())
        return _compute_power_discounts(feed_size, constants.bonus_decay, constants.attention_decay)

    def compute_outputs(self, obs: Observation) -> Array:
        features, columns = get_feature_table(obs, self.trained_on)
        inputs = features, obs["mask"], obs["readers"][: count_readers(obs)], obs["platform"]
        parameters = self.weights, self.constants
        return _compute_outputs(*inputs, columns, self._estimate_index, *parameters)

    def score(self, obs: Observation) -> Array:
        outputs, discounts = self.compute_outputs(obs), self.get_discounts(get_feed_size(obs))
        return assign_slots(outputs, _prune_candidates(outputs, obs["mask"], discounts), discounts)


@functools.lru_cache(16)
def _compute_power_discounts(feed_size: int, bonus_decay: float, attention_decay: float) -> Array:
    return np.arange(1.0, feed_size + 1)[:, None] ** [0.0, -bonus_decay, -attention_decay]


@kernel
def _compute_outputs(
    features: Array,
    mask: Array,
    readers: Array,
    platform: Array,
    columns: Array,
    estimate_index: int,
    weights: Array,
    constants: Array,
) -> Array:
    """Return, for each candidate: zero, the bonus, and the coupled response probability."""
    intercept, estimate_weight, trust, _, _, coupling, bend = constants[:7]
    scale, following, response_rate, time_away, mean_exposure = constants[7:]
    width = mask.shape[1]
    outputs = np.zeros((len(readers), width, _CURVE_COUNT), np.float32)
    log_odds, bonuses = np.empty(width, np.float32), np.empty(width, np.float32)
    for row, reader in enumerate(readers):
        valid_count = width
        while valid_count and not mask[row, valid_count - 1]:
            valid_count -= 1
        log_odds[:], bonuses[:] = intercept, 0.0
        for index, column in enumerate(columns):
            response, centre = trust * weights[RESPONSE, index], weights[CENTRE, index]
            linear, square = weights[LINEAR, index], weights[SQUARE, index]
            for candidate in range(valid_count):
                offset = features[row, candidate, column] - centre
                log_odds[candidate] += response * offset
                bonuses[candidate] += (linear + square * offset) * offset
        bonus_scale = math.exp(
            scale
            + following * (reader[ReaderFeature.following] - 0.5)
            + response_rate * (reader[ReaderFeature.response_rate] - 0.5)
            + time_away * (reader[ReaderFeature.time_away] - 0.5)
            + mean_exposure * (platform[PlatformFeature.mean_exposure] - 0.5)
        )
        for candidate in range(valid_count if estimate_index >= 0 else 0):
            estimate = features[row, candidate, columns[estimate_index]]
            odds = np.float32((estimate + EPSILON) / (1 - estimate + EPSILON))
            log_odds[candidate] += estimate_weight * math.log(odds)
        for candidate in range(valid_count):
            probability = 1 / (1 + math.exp(-log_odds[candidate]))
            bonus = bonus_scale * bonuses[candidate] * (1 + bend * bonuses[candidate])
            outputs[row, candidate, _BONUS] = bonus
            outputs[row, candidate, _PROBABILITY] = probability * (1 + coupling * bonus)
    return outputs


@kernel
def _prune_candidates(outputs: Array, mask: Array, discounts: Array) -> Array:
    """Return a mask of the top `feed_size` candidates for the first slot and for the last.

    Assignment over these is several times faster than over all candidates.
    """
    retained, values = np.zeros(mask.shape, np.bool_), np.empty(mask.shape[1])
    top_values, columns = np.empty(len(discounts)), np.empty(len(discounts), np.uint64)
    for row in range(len(outputs)):
        for slot in (0, len(discounts) - 1):
            for column in range(len(values)):
                bonus = outputs[row, column, _BONUS] * discounts[slot, _BONUS]
                value = bonus + outputs[row, column, _PROBABILITY] * discounts[slot, _PROBABILITY]
                values[column] = value if mask[row, column] else -math.inf
            for index in range(select_top_columns(values, top_values, columns)):
                retained[row, columns[index]] = True
    return retained
