"""The logged feedback of one episode, and the click model that is fitted to it."""

from collections.abc import Sequence

import numpy as np
import torch

from feedgym import read_feedback
from feedgym.api.simulation import ENGAGEMENTS, get_feature_column
from feedgym.api.utils import Array
from feedgym_baselines.evaluation.rollout import Transition
from feedgym_training.rankers.formula import EPSILON, ESTIMATE_FEATURE

MAX_FEEDS_PER_ROUND = 64  # bounds memory at any population size


class FeedbackLog:
    """Served slots with their features and outcomes, and a sample of complete candidate lists."""

    def __init__(self, feature_names: Sequence[str]) -> None:
        self.feature_names = tuple(feature_names)
        self.candidate_lists: list[Array] = []  # each (candidates, features)
        self._rounds: list[tuple[Array, ...]] = []

    def add_transition(self, transition: Transition) -> None:
        """Join the feedback in `next_obs` to the features in `obs`."""
        obs, feedback = transition.obs, read_feedback(transition.next_obs)
        columns = [get_feature_column(obs, name) for name in self.feature_names]
        readers = obs["reader_ids"][:MAX_FEEDS_PER_ROUND]  # in random order, so a uniform sample
        slots, rows = np.nonzero(feedback.reader[:, None] == readers)
        candidates = (obs["item_ids"][rows] == feedback.item[slots, None]).argmax(axis=1)
        features = obs["features"][rows, candidates][:, columns]
        feed_ids = len(self._rounds) * MAX_FEEDS_PER_ROUND + rows
        engaged = np.isin(feedback.outcome[slots], ENGAGEMENTS)
        examined = feedback.examined[slots].astype(bool)
        self._rounds.append((feed_ids, features, feedback.position[slots], examined, engaged))
        if (valid := obs["mask"][0].astype(bool)).any():
            self.candidate_lists.append(obs["features"][0, valid][:, columns])

    def fit_attention_decay(self) -> float:
        """Return the exponent of the position bias: examination probability ∝ rank^−exponent."""
        _, _, positions, examined, _ = map(np.concatenate, zip(*self._rounds, strict=True))
        examinations, impressions = np.bincount(positions, examined), np.bincount(positions)
        (ranks,) = examinations.nonzero()
        if len(ranks) < 2:
            return 1.0
        rates = examinations[ranks] / impressions[ranks]
        return -float(np.polyfit(np.log(ranks), np.log(rates), 1)[0])

    def fit_response(self, prior: Array) -> Array:
        """Return the MAP weights of the design matrix in the log odds of attraction, if examined.

        Items compete: a reader who engages with one may skip others that were attractive too. So
        the likelihood is that any item in the feed was attractive, times each chosen item's share.
        """
        feeds, features, _, examined, engaged = map(np.concatenate, zip(*self._rounds, strict=True))
        if not examined.any():
            return prior
        inputs = torch.tensor(build_design_matrix(features[examined], self.feature_names))
        feed_index = torch.tensor(np.unique(feeds[examined], return_inverse=True)[1])
        chosen = torch.tensor(engaged[examined])
        responded = torch.bincount(feed_index, chosen.double()) > 0
        weights = torch.tensor(prior, requires_grad=True)
        optimizer = torch.optim.LBFGS([weights], max_iter=100, line_search_fn="strong_wolfe")

        def compute_loss() -> torch.Tensor:
            optimizer.zero_grad()
            hazards = torch.nn.functional.softplus(inputs @ weights) + 1e-12  # −log(1 − p)
            totals = hazards.new_zeros(len(responded)).index_add(0, feed_index, hazards)
            log_likelihood = torch.where(responded, (-torch.expm1(-totals)).log(), -totals).sum()
            log_likelihood += (hazards / totals[feed_index])[chosen].log().sum()
            penalty = (weights - torch.tensor(prior)).square().sum()  # for poorly identified ones
            loss = (penalty - log_likelihood) / len(responded)
            loss.backward()
            return loss

        optimizer.step(compute_loss)
        return weights.detach().numpy()


def build_design_matrix(features: Array, names: Sequence[str]) -> Array:
    """Return an intercept, the log odds of the estimate (0 if unobserved), and the features."""
    ones = np.ones(len(features))
    estimate = features[:, names.index(ESTIMATE_FEATURE)] if ESTIMATE_FEATURE in names else ones / 2
    log_odds = np.log((estimate + EPSILON) / (1 - estimate + EPSILON))
    return np.column_stack([ones, log_odds, features])
