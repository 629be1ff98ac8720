"""The policy interface: what a user overrides or calls."""

import dataclasses
from typing import Any, ClassVar

import numpy as np

from feedgym import Feedback, PublicState, Scenario
from feedgym.api.kernels import Scorer
from feedgym.api.simulation import Observation
from feedgym.api.utils import Array
from feedgym_baselines.policies.runtime.actions import compute_action
from feedgym_baselines.policies.runtime.declarations import adapt_scenario
from feedgym_baselines.policies.runtime.feedback import track_updates


class Policy:
    """A recommender. Subclass it and override `score`; calling the policy returns the action.

    `class Mine(Policy, pointwise=True)` declares that `score` reads only declared features, by
    name, and that no eligible candidate's score depends on the ineligible ones. The runtime then
    skips the work that enforces this. Subclasses do not inherit the declaration.
    """

    pools: tuple[str, ...] | None = None  # the eligible candidate generators; None for all
    features: tuple[str, ...] | None = None  # what `score` reads, except pool ranks; None for all
    primary_pool: str | None = None  # a feed counts as a fallback when this pool is empty
    identities: bool = False  # whether `score` reads the ids of readers, items and creators
    pool_size: int | None = None  # candidates per reader from `retrieve`; None for feed_size

    def reset(self, seed: int) -> None:
        """Initialize state and randomness. Called before each episode.

        Args:
            seed: The episode's random seed.
        """

    def retrieve(self, state: PublicState) -> Any:
        """Optional: generate the candidates of the pool `own`.

        Args:
            state: The platform's state at the start of the round.

        Returns:
            Item ids, best first: one list for all readers, or one for each reader.
        """
        raise NotImplementedError

    def score(self, obs: Observation) -> Array:
        """Score the candidates.

        Args:
            obs: One observation.

        Returns:
            Scores of shape (readers, candidates). Minus infinity excludes a candidate.
        """
        raise NotImplementedError

    def update(self, feedback: Feedback) -> None:
        """Optional: learn online. Called once after each round that served a slot.

        Args:
            feedback: The outcome of every served slot.
        """

    @property
    def name(self) -> str:
        """The label in results: the class name, with any non-default dataclass fields."""
        fields: Any = dataclasses.fields(self) if dataclasses.is_dataclass(self) else ()
        changed = [
            f"{field.name}={getattr(self, field.name)!r}"
            for field in fields
            if field.repr and not np.array_equal(getattr(self, field.name), field.default)
        ]
        return type(self).__name__ + (f"({', '.join(changed)})" if changed else "")

    @property
    def settings(self) -> dict[str, Any]:
        """Retrieval settings that the policy depends on. `evaluate` applies them."""
        return {}

    def __call__(self, obs: Observation) -> Array:
        """Rank the candidates, after passing any new feedback in the observation to `update`.

        Args:
            obs: An observation of FeedVisibility-v0, or a batch of them.

        Returns:
            The action.
        """
        return compute_action(self, obs)

    def predict(
        self,
        observation: Observation,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
    ) -> tuple[Array, Any]:
        """Call the policy with the signature of Stable-Baselines3. Only `observation` is read.

        Args:
            observation: An observation, or a batch of them.

        Returns:
            The action, and `state` unchanged.
        """
        return self(observation), state

    def feed_log_probabilities(self, obs: Observation, action: Array) -> Array:
        """Compute log propensities. The default, 0, is that of a deterministic policy.

        Args:
            obs: An observation, or a batch of them.
            action: An action for `obs`.

        Returns:
            For each row, the log probability that the policy serves the feed in `action`.
        """
        return np.zeros(obs["mask"].shape[:-1])

    # Internal hooks, which only this package calls or overrides.

    _pointwise: ClassVar[bool] = False
    _has_propensities: ClassVar[bool] = True  # whether `feed_log_probabilities` is correct

    def __init_subclass__(cls, pointwise: bool = False, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._pointwise = pointwise
        if cls.update is not Policy.update:
            track_updates(cls)

    def _adapt_scenario(self, scenario: Scenario, trim: bool = True) -> Scenario:
        return adapt_scenario(self, scenario, trim)

    def _overrides(self, method_name: str) -> bool:
        method, default = getattr(self, method_name), getattr(Policy, method_name)
        return callable(method) and getattr(method, "__func__", None) is not default

    def _has_default_call(self) -> bool:
        return type(self).__call__ is Policy.__call__

    @property
    def _is_learner(self) -> bool:
        return self._overrides("update")

    def _get_min_pool_size(self, pool: str, feed_size: int) -> int:
        return 1

    def _get_compiled_scorer(self, obs: Observation) -> Scorer | None:
        """Return a compiled equivalent of `compute_eligible_scores` for the layout of `obs`."""
        return None
