"""An A/B test as a policy: one platform, on which each user is assigned to one of two arms."""

import math
from typing import Any

import numpy as np

from feedgym import Feedback, Scenario
from feedgym.api.simulation import Observation
from feedgym.api.utils import Array, format_unknown_name
from feedgym_baselines.policies.composite.base import Composite
from feedgym_baselines.policies.composite.boost import compute_ranks

SIDES = ("reader", "creator")
MAX_SAMPLES = 20


class Split(Composite):
    """Assigns a random `share` of users to the treatment, as readers or as creators.

    A treated reader gets the treatment's feed. A treated creator's items get their ranks under the
    treatment, and other items their ranks under the control; ties are broken at random. Each policy
    learns from its own arm.
    """

    identities = isolates_children = True

    def __init__(self, control: Any, treatment: Any, share: float, by: str) -> None:
        super().__init__(control, treatment)
        if not (isinstance(share, float | np.floating) and 0 < share < 1):
            raise ValueError(f"share must be above 0 and below 1, not {share!r}")
        if by not in SIDES:
            raise ValueError(f"by: {format_unknown_name('side', by, SIDES)}")
        self.share, self.by = float(share), by

    @property
    def name(self) -> str:
        control, treatment = (child.name for child in self.children)
        return f"{treatment} for a share of {self.share} of {self.by}s, and {control} for the rest"

    def _adapt_scenario(self, scenario: Scenario, trim: bool = True) -> Scenario:
        users = scenario.settings.n_users
        self._user_count, self._treated_count = users, round(self.share * users)
        if self._treated_count in (0, users):
            arm = "control" if self._treated_count else "treatment"
            raise ValueError(f"the {arm} arm is empty: share={self.share} with n_users={users}")
        return super()._adapt_scenario(scenario, trim)

    def reset(self, seed: int) -> None:
        super().reset(seed)
        self._random = np.random.default_rng([seed, *b"arms"])
        self._order = self._random.permutation(self._user_count)
        self.treated = np.zeros(self._user_count, bool)
        self.treated[self._order[: self._treated_count]] = True

    def score(self, obs: Observation) -> Array:
        control, treatment = self.compute_child_scores(0, obs), self.compute_child_scores(1, obs)
        if self.by == "reader":
            return np.where(self.treated[obs["reader_ids"], None], treatment, control)
        ranks = np.where(
            self.treated[obs["creator_ids"]], compute_ranks(treatment), compute_ranks(control)
        )
        return -(ranks + self._random.random(ranks.shape) / 2)

    def select_feedback(self, index: int, feedback: Feedback) -> Array:
        return self.treated[getattr(feedback, self.by)] == index

    def sample_arm(self, treated: bool) -> list[Array]:
        """Return masks of random samples of an arm, each of the size of the smaller arm.

        The Gini coefficient grows with the sample size, so arms of unequal size would differ.
        """
        members = self._order[self.treated[self._order] == treated]
        size = min(self._treated_count, self._user_count - self._treated_count)
        count = min(math.ceil(len(members) / size), MAX_SAMPLES)
        masks = np.zeros((count, self._user_count), bool)
        np.put_along_axis(masks, np.resize(members, (count, size)), True, axis=1)
        return list(masks)
