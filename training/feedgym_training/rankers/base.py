"""A trained ranker as a `Policy`, for any population, graph and feed size."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedgym.api.simulation import Observation, ReaderFeature
from feedgym.api.utils import Array
from feedgym_baselines.policies.base import Policy
from feedgym_baselines.policies.plackett_luce import PlackettLuce
from feedgym_baselines.policies.runtime.observation_blocks import get_feed_size
from feedgym_baselines.validators import check_parameter
from feedgym_training.rankers.assignment import assign_slots, compute_discounts


class LearnedRanker(Policy):
    """A trained ranker, which values every candidate in every slot and serves the best feed.

    Args:
        trained_on: The names of the input features.
        temperature: The default temperature of `stochastic`.
        label: The policy's label in results.
        about: Training metadata: the settings, the command and the validation metrics.
    """

    def __init__(
        self,
        trained_on: Sequence[str],
        temperature: float = 1.0,
        label: str = "learned",
        about: Mapping[str, Any] | None = None,
    ) -> None:
        self.trained_on = tuple(trained_on)
        self.temperature, self.label, self.about = temperature, label, dict(about or {})

    @property
    def name(self) -> str:
        return self.label

    def compute_outputs(self, obs: Observation) -> Array:
        """Return (readers, candidates, curves), for the rows that have a reader."""
        raise NotImplementedError

    def get_discounts(self, feed_size: int) -> Array:
        """Return (slots, curves). A candidate's value in a slot is its outputs times that row."""
        return compute_discounts(feed_size)

    def get_arrays(self) -> dict[str, Array]:
        raise NotImplementedError

    def has_consistent_shapes(self) -> bool:
        raise NotImplementedError

    def score(self, obs: Observation) -> Array:
        discounts = self.get_discounts(get_feed_size(obs))
        return assign_slots(self.compute_outputs(obs), obs["mask"].astype(bool), discounts)

    def stochastic(self, temperature: float | None = None) -> "SampledRanker":
        """Build the stochastic form of this ranker.

        Args:
            temperature: The divisor of the logits. The default is `self.temperature`.

        Returns:
            A Plackett–Luce policy, which reports the propensity of each feed.
        """
        return SampledRanker(self, self.temperature if temperature is None else temperature)


class SampledRanker(PlackettLuce, pointwise=True):
    """A candidate's logit is its mean value over the slots, divided by the temperature."""

    def __init__(self, ranker: LearnedRanker, temperature: float) -> None:
        check_parameter("temperature", temperature, 1e-9)
        self.ranker, self.temperature, self.features = ranker, temperature, ranker.features

    @property
    def name(self) -> str:
        return f"{self.ranker.name}(temperature={self.temperature})"

    def logits(self, obs: Observation) -> Array:
        outputs, logits = self.ranker.compute_outputs(obs), np.zeros(obs["mask"].shape)
        discounts = self.ranker.get_discounts(get_feed_size(obs))
        logits[: len(outputs)] = outputs @ discounts.mean(axis=0)
        return logits / self.temperature


def count_readers(obs: Observation) -> int:
    """Return the number of rows that have a reader. They precede the padding."""
    return int(np.count_nonzero(obs["readers"][:, ReaderFeature.present]))
