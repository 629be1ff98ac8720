"""Stochastic policies with known propensities."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from feedgym.api.simulation import Observation, to_numeric_action
from feedgym.api.utils import Array
from feedgym_baselines.policies.base import Policy
from feedgym_baselines.policies.runtime.observation_blocks import get_feed_size, split_batch
from feedgym_baselines.policies.runtime.observation_filter import (
    compute_eligible_scores,
    get_eligible_mask,
)


def _add_seeding(reset: Callable[..., None]) -> Callable[..., None]:
    """Wrap a `reset` method so that it first seeds the policy's generator."""

    @functools.wraps(reset)
    def seed_and_reset(self: "PlackettLuce", *args: Any, **kwargs: Any) -> None:
        if (seed := args[0] if args else kwargs.get("seed")) is not None:
            self._seed_generator(seed)
        reset(self, *args, **kwargs)

    vars(seed_and_reset)["seeds_generator"] = True
    return seed_and_reset


class PlackettLuce(Policy):
    """A stochastic policy. Override `logits`: each slot is sampled in proportion to exp(logit).

    `reset(seed)` seeds the sampling, even if an override does not call `super().reset`. Until then
    the seed is 0. To reproduce a run of `evaluate` in a step loop, call `reset(seed)`.
    """

    _random: np.random.Generator | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # Otherwise an override that omits `super().reset` would draw the same noise on every seed.
        if not hasattr(cls.reset, "seeds_generator"):
            cls.reset = _add_seeding(cls.reset)  # type: ignore[method-assign]

    def logits(self, obs: Observation) -> Array:
        """Compute the unnormalized log probabilities of the candidates.

        Args:
            obs: One observation.

        Returns:
            Logits of shape (readers, candidates).
        """
        raise NotImplementedError

    @_add_seeding
    def reset(self, seed: int) -> None:
        """Seed the generator `random`."""

    @property
    def random(self) -> np.random.Generator:
        return self._random or self._seed_generator(0)

    @random.setter
    def random(self, generator: np.random.Generator) -> None:
        if not isinstance(generator, np.random.Generator):
            raise ValueError(
                f"{self.name} draws its feeds from the attribute `random`, which must be a "
                f"numpy.random.Generator, not {type(generator).__name__}"
            )
        vars(self)["_random"] = generator

    def _seed_generator(self, seed: int) -> np.random.Generator:
        # The environment uses the unmodified seed, and the two streams must be independent.
        generator = np.random.default_rng([seed, 1])
        vars(self)["_random"] = generator  # bypasses the __setattr__ of a frozen dataclass
        return generator

    def score(self, obs: Observation) -> Array:
        # Sample noise only for eligible candidates, so that it is independent of other pools.
        logits, eligible = self.logits(obs), get_eligible_mask(self, obs)
        scores = np.full(eligible.shape, -np.inf)
        scores[eligible] = logits[eligible] + self.random.gumbel(size=np.count_nonzero(eligible))
        return scores

    def feed_log_probabilities(self, obs: Observation, action: Array) -> Array:
        """`action` may be another policy's. A feed that this policy never serves gets -inf."""
        if obs["mask"].ndim > 2:
            return np.stack(list(map(self.feed_log_probabilities, split_batch(obs), action)))
        logits = np.where(obs["mask"], compute_eligible_scores(self, self.logits, obs), -np.inf)
        scores = np.where(obs["mask"], to_numeric_action(action, logits.shape), -np.inf)
        order, k = np.argsort(-scores, axis=1, kind="stable"), get_feed_size(obs)
        ranked = np.take_along_axis(logits, order, axis=1)
        is_filled = np.take_along_axis(scores, order, axis=1) > -np.inf
        is_drawable = count_drawable(ranked) > 0
        # A slot is empty if and only if no drawable candidate remains.
        slots = np.where(is_filled | is_drawable, -np.inf, 0.0)
        with np.errstate(invalid="ignore", divide="ignore"):  # only where nothing is drawable
            log_probabilities = self._compute_slot_log_probabilities(ranked)
        np.copyto(slots, log_probabilities, where=is_filled & (ranked > -np.inf))
        return slots[:, :k].sum(axis=1)

    def _compute_slot_log_probabilities(self, ranked: Array) -> Array:
        """Return the log probability of sampling each column, given the columns to its left."""
        return ranked - np.logaddexp.accumulate(ranked[:, ::-1], axis=1)[:, ::-1]


def count_drawable(ranked: Array) -> Array:
    """Return the number of finite logits from each column to the end of its row."""
    return np.cumsum(ranked[:, ::-1] > -np.inf, axis=1)[:, ::-1]
