"""Matrix factorisation of readers by creators, fitted online."""

import math
from dataclasses import dataclass

import numpy as np

from feedgym.api.kernels import as_table, count_valid_candidates, inlined, kernel
from feedgym.api.simulation import Observation
from feedgym.api.utils import Array
from feedgym_baselines.policies.builtin.online_learners import OnlineLearner
from feedgym_baselines.policies.runtime.feature_guard import get_feature_table
from feedgym_baselines.validators import check_count, check_parameter

_FEATURES = ("estimated_relevance",)
_SAMPLE = np.dtype([("reader", "i4"), ("creator", "i4"), ("base_rate", "f4"), ("engaged", "f4")])
_MEAN, _VARIANCE = 0, 1  # of each factor's posterior
_MAX_LOG_LIFT = 3.0  # bounds the predicted rate
_PRIOR_PSEUDOCOUNT = 10  # shrinks a creator's rate toward the global rate
_JITTER_SCALE = 0.05  # breaks the fixed point at which all factors are zero


@dataclass
class Factorisation(OnlineLearner, pointwise=True):
    """Matrix factorisation: learns each reader's preference for each creator from engagements, and
    scales the platform's relevance estimate by it.

    The engagement rate of an examined slot is proportional to estimated relevance × exp(u · v). The
    reader's u and the creator's v have `dimensions` factors, with a normal prior of standard
    deviation `spread`. Variational Bayes makes one more pass over the history whenever it has grown
    by `refit_share`, so the cost of a run is linear in its length.
    """

    dimensions: int = 4
    spread: float = 0.7
    refit_share: float = 0.02
    features = _FEATURES

    def __post_init__(self) -> None:
        check_count("dimensions", self.dimensions, 1, 256)
        check_parameter("spread", self.spread, 0.01, 3)
        check_parameter("refit_share", self.refit_share, 0)
        super().__post_init__()

    def reset(self, seed: int) -> None:
        super().reset(seed)
        # Axes: side (reader, creator), user, mean or variance, factor.
        self._factors = np.zeros((2, 0, 2, int(self.dimensions)), np.float32)
        self._samples = np.zeros(1024, _SAMPLE)
        self._count = self._fitted_count = self._unscored_count = 0

    def predict_scores(self, obs: Observation) -> Array:
        features, indices = get_feature_table(obs, _FEATURES)
        ids = obs["reader_ids"], obs["creator_ids"]
        return _predict_scores(features, indices[0], obs["mask"], *ids, self._factors)

    def learn(self, obs: Observation, rows: Array, columns: Array, engaged: Array) -> None:
        features, indices = get_feature_table(obs, _FEATURES)
        readers, creators = obs["reader_ids"][rows], obs["creator_ids"][rows, columns]
        self._append_samples(readers, creators, features[rows, columns, indices[0]], engaged)

    def learn_unscored(self, readers: Array, creators: Array, engaged: Array) -> None:
        self._unscored_count += len(readers)
        self._append_samples(readers, creators, np.zeros(len(readers)), engaged)

    def _append_samples(self, *fields: Array) -> None:
        start, self._count = self._count, self._count + len(fields[0])
        if self._count > len(self._samples):
            self._samples = np.resize(self._samples, 2 * self._count)
        for name, values in zip(_SAMPLE.names or (), fields, strict=True):
            self._samples[name][start : self._count] = values
        if self._count > (1 + self.refit_share) * self._fitted_count + 500:
            self._refit(self._samples[: self._count])

    def _refit(self, samples: Array) -> None:
        if self._unscored_count > self._fitted_count:
            _impute_base_rates(samples[: self._unscored_count])
        new, self._fitted_count = samples[self._fitted_count :], len(samples)
        user_count = 1 + max(new["reader"].max(), new["creator"].max())
        if (missing := user_count - self._factors.shape[1]) > 0:
            self._factors = np.pad(self._factors, ((0, 0), (0, missing), (0, 0), (0, 0)))
        means = self._factors[:, :, _MEAN]
        means += _JITTER_SCALE * self.random.standard_normal(means.shape, np.float32)
        for side in range(2):
            _fit_side(samples, self._factors, side, self.spread**-2)


def _impute_base_rates(samples: Array) -> None:
    """Impute the missing relevance estimates with each creator's smoothed engagement rate."""
    creators, engaged = samples["creator"], samples["engaged"]
    prior = _PRIOR_PSEUDOCOUNT * engaged.mean()
    rates = (np.bincount(creators, engaged) + prior) / (np.bincount(creators) + _PRIOR_PSEUDOCOUNT)
    samples["base_rate"] = rates[creators]


@kernel
def _predict_scores(
    features: Array, relevance: int, mask: Array, readers: Array, creators: Array, factors: Array
) -> Array:
    mask, factors = as_table(mask), as_table(factors)
    scores, user_count = np.zeros(mask.shape), factors.shape[1]
    for row in range(len(mask)):
        for column in range(count_valid_candidates(mask[row])):
            reader, creator = readers[row], creators[row, column]
            scores[row, column] = features[row, column, relevance]
            if reader < user_count and creator < user_count:
                scores[row, column] *= _compute_lift(factors, reader, creator)
    return scores


@inlined
def _compute_lift(factors: Array, reader: int, creator: int) -> float:
    product = np.float32(0)
    for factor in range(factors.shape[3]):
        product += factors[0, reader, _MEAN, factor] * factors[1, creator, _MEAN, factor]
    return math.exp(min(product, np.float32(_MAX_LOG_LIFT)))


@kernel
def _fit_side(samples: Array, factors: Array, side: int, prior: float) -> None:
    """One Newton step for each factor of the readers (side 0) or of the creators (side 1)."""
    factors = as_table(factors)
    rates, predicted, engaged = np.empty(len(samples), np.float32), 1e-9, 0.0
    for index, sample in enumerate(samples):
        rates[index] = sample.base_rate * _compute_lift(factors, sample.reader, sample.creator)
        predicted, engaged = predicted + rates[index], engaged + sample.engaged
    own, opposite, scale = factors[side], factors[1 - side], np.float32(engaged / predicted)
    # Per user and factor: the likelihood's gradient and curvature, and the other side's variance.
    sums = np.zeros((len(own), 3, own.shape[2]), np.float32)
    for index, sample in enumerate(samples):
        user, other = (sample.creator, sample.reader) if side else (sample.reader, sample.creator)
        rate = rates[index] * scale
        for factor in range(own.shape[2]):
            mean = opposite[other, _MEAN, factor]
            sums[user, 0, factor] += (sample.engaged - rate) * mean
            sums[user, 1, factor] += rate * mean * mean
            sums[user, 2, factor] += rate * opposite[other, _VARIANCE, factor]
    for user in range(len(own)):
        for factor in range(own.shape[2]):
            gradient, curvature = sums[user, 0, factor], sums[user, 1, factor]
            variance = sums[user, 2, factor]
            precision = prior + curvature + variance
            step = (gradient - (prior + variance) * own[user, _MEAN, factor]) / precision
            own[user, _MEAN, factor] += max(-0.5, min(0.5, step))
            own[user, _VARIANCE, factor] = 1 / precision
