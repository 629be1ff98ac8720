"""Recommenders that learn online from examined slots."""

from dataclasses import dataclass

import numpy as np

from feedgym import Act, Feedback
from feedgym.api.kernels import as_table, count_valid_candidates, kernel
from feedgym.api.simulation import ENGAGEMENTS, Observation
from feedgym.api.utils import Array
from feedgym_baselines.policies.base import Policy
from feedgym_baselines.policies.runtime.feature_guard import get_feature_table
from feedgym_baselines.validators import check_parameter

_IS_ENGAGEMENT = np.isin(np.arange(len(Act)), ENGAGEMENTS).astype(np.float64)


class OnlineLearner(Policy):
    """Subclasses implement `predict_scores` and `learn`."""

    identities = True
    _scored_obs: Observation | None = None

    def __post_init__(self) -> None:
        self.reset(0)

    def reset(self, seed: int) -> None:
        # The environment uses the unmodified seed, and the two streams must be independent.
        self.random, self._scored_obs = np.random.default_rng([seed, 1]), None

    def predict_scores(self, obs: Observation) -> Array:
        raise NotImplementedError

    def learn(self, obs: Observation, rows: Array, columns: Array, engaged: Array) -> None:
        """`rows` and `columns` index the examined candidates; `engaged` holds their 0/1 labels."""
        raise NotImplementedError

    def learn_unscored(self, readers: Array, creators: Array, engaged: Array) -> None:
        """Learn from the examined slots of another policy's feeds, in a warm start."""
        raise ValueError(f"{self.name} learns only from the candidates that it has scored")

    def score(self, obs: Observation) -> Array:
        self._scored_obs = obs
        return self.predict_scores(obs)

    def update(self, feedback: Feedback) -> None:
        obs, self._scored_obs = self._scored_obs, None
        _, reader, item, creator, _, examined, outcome = feedback
        if obs is None:
            engaged = _IS_ENGAGEMENT[outcome[examined]]
            self.learn_unscored(reader[examined], creator[examined], engaged)
        else:
            ids = obs["reader_ids"], obs["item_ids"]
            self.learn(obs, *_locate_slots(*ids, reader, item, examined, outcome))


@kernel
def _locate_slots(
    readers: Array, items: Array, reader: Array, item: Array, examined: Array, outcome: Array
) -> tuple[Array, Array, Array]:
    """Slots are in row order. A slot whose item is not among `items` is skipped."""
    rows, columns = np.empty(len(item), np.int64), np.empty(len(item), np.int64)
    engaged, count, row = np.empty(len(item)), 0, 0
    for slot in range(len(item)):
        while row < len(readers) - 1 and readers[row] != reader[slot]:
            row += 1
        for column in range(items.shape[1] if examined[slot] else 0):
            if items[row, column] == item[slot]:
                rows[count], columns[count] = row, column
                engaged[count] = _IS_ENGAGEMENT[outcome[slot]]
                count += 1
                break
    return rows[:count], columns[:count], engaged[:count]


_ITEM_FEATURES = ("age", "popularity", "impressions", "followers", "engagement_rate")
_READER_FEATURES = ("followed", "affinity", "topic_similarity", "already_shown")
_CONTEXT = ("estimated_relevance", *_ITEM_FEATURES, *_READER_FEATURES)


@dataclass
class Bandit(OnlineLearner, pointwise=True):
    """A contextual bandit: learns which features of the item, creator and reader predict
    engagement, and explores where it is uncertain.

    Thompson sampling with a linear model. The context is the estimated relevance and its product
    with each other feature. Each feed is ranked by its own sample of the weights, from a posterior
    whose standard deviation is multiplied by `exploration`.
    """

    exploration: float = 1.0
    features = _CONTEXT
    _has_propensities = False

    def __post_init__(self) -> None:
        check_parameter("exploration", self.exploration, 0)
        super().__post_init__()

    def reset(self, seed: int) -> None:
        super().reset(seed)
        # Sufficient statistics of a ridge regression whose prior mean is the estimated relevance.
        self._gram = np.eye(len(_CONTEXT))
        self._target_sums = self._gram[0].copy()
        self._totals = np.array([2.0, 1.0])  # examinations and engagements, with pseudocounts

    def predict_scores(self, obs: Observation) -> Array:
        root = np.linalg.inv(np.linalg.cholesky(self._gram))  # the covariance is rootᵀ root
        rate = self._totals[1] / self._totals[0]
        noise = self.random.standard_normal((len(obs["mask"]), len(_CONTEXT)))
        scale = self.exploration * (rate * (1 - rate)) ** 0.5
        weights = (root @ self._target_sums + scale * noise) @ root
        return _predict_scores(*get_feature_table(obs, _CONTEXT), obs["mask"], weights)

    def learn(self, obs: Observation, rows: Array, columns: Array, engaged: Array) -> None:
        features, indices = get_feature_table(obs, _CONTEXT)
        context = features[rows, columns][:, indices].astype(np.float64)
        context[:, 1:] *= context[:, :1]
        self._gram += context.T @ context
        self._target_sums += engaged @ context
        self._totals += len(engaged), engaged.sum()


@kernel
def _predict_scores(features: Array, indices: Array, mask: Array, weights: Array) -> Array:
    features, mask = as_table(features), as_table(mask)
    scores = np.zeros(mask.shape)
    for row in range(len(mask)):
        for column in range(count_valid_candidates(mask[row])):
            x, factor = features[row, column], weights[row, 0]
            for index in range(1, len(indices)):
                factor += weights[row, index] * x[indices[index]]
            scores[row, column] = x[indices[0]] * factor
    return scores
