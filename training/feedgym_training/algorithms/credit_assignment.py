"""Hindsight credit assignment: the derivative of a final metric with respect to each impression.

Credit is only a training signal. It uses hidden relevance, which the ranker never observes, and
changes neither the environment's reward nor its metrics.
"""

from collections.abc import Callable, Collection, Mapping

import numpy as np
from scipy.optimize import nnls
from scipy.stats import norm

from feedgym import metrics
from feedgym.api.simulation import Simulation
from feedgym.api.utils import Array
from feedgym_training.rankers.assignment import CURVES, LOG_DISCOUNT, NO_DISCOUNT, compute_discounts

# The kernel bandwidth, as a fraction of mean exposure. The exact Gini gradient is as large between
# near-ties as between extremes, and a ranker trained on it over-equalizes.
GINI_SMOOTHING = 0.1
# Tuned. Under creator churn an impression also raises its creator's posting rate and exposure.
CHURN_MULTIPLIER = 1.5
_ONE_HOT = np.eye(len(CURVES))


class Episode:
    """A completed simulation, and a sample of its feeds."""

    def __init__(self, simulation: Simulation, items: Array, relevance: Array, engaged: Array):
        self.items = items  # (feeds, slots) item ids; -1 in an empty slot
        self.relevance = relevance  # (feeds, slots) hidden relevance
        self.engaged = engaged  # (feeds,) whether the reader liked, commented or shared
        self.settings, self.counts = simulation.settings, simulation.get_counts()
        self.feed_count, self.creators = simulation.feeds_served, self.counts.item_creators[items]
        # Followed by a zero for each item that a demotivated creator did not post.
        self.item_impressions = self.counts.item_impressions
        self.discounts = compute_discounts(items.shape[1])


def check_terms(terms: Collection[str], alternative: str) -> None:
    if names := ", ".join(sorted(set(terms) - CREDIT_FUNCTIONS.keys())):
        raise ValueError(f"no per-slot credit is defined for {names}: use {alternative}")


def compute_targets(episode: Episode, weights: Mapping[str, float], filled: Array) -> Array:
    """Return the credit of the `filled` slots as (slots, curves), independent of reward scale."""
    credits = [weight * CREDIT_FUNCTIONS[name](episode) for name, weight in weights.items()]
    credit = np.sum(credits, axis=0)[filled]
    standard_deviation = (credit @ episode.discounts.mean(axis=0)).std()
    return (credit / (standard_deviation or 1)).astype(np.float32)


def compute_gini_gradient(values: Array, population: Array) -> Array:
    """Return the derivative of the Gini of `population` at each of `values`, with smoothed ties."""
    if not population.any():
        return np.zeros(len(values))
    quantiles = np.quantile(population, (np.arange(512) + 0.5) / 512)  # bounds the work at any size
    bandwidth = GINI_SMOOTHING * population.mean()
    cdf = norm.cdf((quantiles[:, None] - quantiles) / bandwidth).mean(axis=1)
    return (2 * np.interp(values, quantiles, cdf) - 1 - metrics.gini(population)) / population.sum()


def _assign_to_curve(curve: int, credit: Array) -> Array:
    return credit[..., None] * _ONE_HOT[curve]


def _credit_relevance(episode: Episode) -> Array:
    log_discounts = episode.discounts[:, LOG_DISCOUNT]
    return _assign_to_curve(LOG_DISCOUNT, episode.relevance / log_discounts.sum())


def _credit_active_readers(episode: Episode) -> Array:
    """A more relevant feed raises its reader's return rate, until satisfaction saturates."""
    settings, discounts = episode.settings, episode.discounts[:, LOG_DISCOUNT]
    unsatisfied = np.mean(episode.relevance @ discounts / discounts.sum() < settings.good_feed)
    slope = settings.reader_churn * (1 - settings.min_presence) / settings.good_feed
    return slope * unsatisfied * _credit_relevance(episode)


def _credit_engagement(episode: Episode) -> Array:
    """Return visits plus the immediate response, which is fitted to suit any attention model."""
    by_curve = episode.relevance @ episode.discounts
    slopes, _ = nnls(by_curve - by_curve.mean(axis=0), episode.engaged - episode.engaged.mean())
    presence_rate = episode.feed_count / episode.counts.request_count
    immediate = presence_rate * episode.relevance[..., None] * slopes
    return immediate + episode.engaged.mean() * _credit_active_readers(episode)


def _credit_creator_gini(episode: Episode, weighted: bool = False) -> Array:
    exposure = episode.counts.exposure if weighted else episode.counts.creator_impressions
    gradient = compute_gini_gradient(exposure, exposure[episode.counts.is_creator])
    if episode.settings.creator_churn:
        gradient *= CHURN_MULTIPLIER
    curve = LOG_DISCOUNT if weighted else NO_DISCOUNT
    return _assign_to_curve(curve, episode.feed_count * gradient[episode.creators])


def _credit_content_gini(episode: Episode) -> Array:
    gradient = compute_gini_gradient(episode.item_impressions, episode.item_impressions)
    return _assign_to_curve(NO_DISCOUNT, episode.feed_count * gradient[episode.items])


def _credit_coverage(episode: Episode) -> Array:
    counts, is_only_impression = episode.item_impressions, episode.item_impressions == 1
    credit = episode.feed_count * is_only_impression[episode.items] / len(counts)
    return _assign_to_curve(NO_DISCOUNT, credit)


def _credit_top10_share(episode: Episode) -> Array:
    counts = episode.item_impressions
    gradient = ((counts > np.quantile(counts, 0.9)) - metrics.top_share(counts)) / counts.sum()
    return _assign_to_curve(NO_DISCOUNT, episode.feed_count * gradient[episode.items])


def _credit_merit_gap(episode: Episode) -> Array:
    exposure, merit = episode.counts.exposure, episode.counts.merit
    shares = exposure / exposure.sum()
    signs = np.sign(shares - merit / merit.sum())
    gradient = (signs - signs @ shares) / (2 * exposure.sum())
    return _assign_to_curve(LOG_DISCOUNT, episode.feed_count * gradient[episode.creators])


# Each returns (feeds, slots, curves). A slot's discounted sum is its effect on metric × feed count.
CREDIT_FUNCTIONS: dict[str, Callable[[Episode], Array]] = {
    "relevance": _credit_relevance,
    "engagement": _credit_engagement,
    "active_readers": _credit_active_readers,
    "creator_gini": _credit_creator_gini,
    "weighted_creator_gini": lambda episode: _credit_creator_gini(episode, weighted=True),
    "content_gini": _credit_content_gini,
    "content_coverage": _credit_coverage,
    "long_tail": lambda episode: -_credit_coverage(episode),
    "top10_share": _credit_top10_share,
    "merit_gap": _credit_merit_gap,
}
