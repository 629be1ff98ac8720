"""A change of policy during an episode."""

import math
import numbers
from typing import Any

from feedgym import PLATFORM_FEATURES, Feedback, Scenario
from feedgym.api.simulation import Observation
from feedgym.api.utils import Array
from feedgym_baselines.policies.base import Policy
from feedgym_baselines.policies.composite.base import Composite, reset_child
from feedgym_baselines.policies.runtime.feedback import deliver_feedback

_HOUR_COLUMNS = [PLATFORM_FEATURES.index(name) for name in ("hour_sin", "hour_cos")]


class Switch(Composite):
    """Runs one policy until a given day, and another from that day on.

    Args:
        before: The first policy. It runs `day` days, exactly as it would alone.
        after: The second policy. It is reset at the switch and learns from then on.
        day: The 0-based day of the switch.
        warm: Whether to warm-start `after` with all earlier feedback.
    """

    def __init__(self, before: Any, after: Any, day: int, *, warm: bool = False) -> None:
        super().__init__(before, after)
        if not isinstance(day, numbers.Integral) or isinstance(day, bool) or day < 1:
            raise ValueError(f"day must be an int of 1 or more, not {day!r}")
        if warm and not self.children[1]._is_learner:
            raise ValueError(f"warm can have no effect: {self.children[1].name} has no update")
        for nested in find_switches(self.children[1]):
            if nested.day <= day:
                raise ValueError(f"after={nested.name} must switch later than day={day}")
        self.day: int = int(day)
        self.warm: bool = warm
        self._seed: int = 0
        self._has_switched: bool = False
        self._history: list[Feedback] = []

    @property
    def name(self) -> str:
        before, after = (child.name for child in self.children)
        return f"Switch({before}, {after}, day={self.day}{', warm=True' * self.warm})"

    def _adapt_scenario(self, scenario: Scenario, trim: bool = True) -> Scenario:
        if self.day >= (days := scenario.settings.days):
            raise ValueError(f"day={self.day} is out of range: the run's days are 0 to {days - 1}")
        return super()._adapt_scenario(scenario, trim)

    @property
    def _switch_round(self) -> int:
        if self.scenario_settings is None:
            raise ValueError(f"{self.name} needs an environment made with make_env(policy)")
        return self.day * self.scenario_settings.rounds_per_day

    def is_active(self, index: int) -> bool:
        return index == self._has_switched

    def reset(self, seed: int) -> None:
        # `after` is reset later: its reset might draw from a global generator that `before` uses.
        self.round, self._seed, self._has_switched, self._history = 0, seed, False, []
        reset_child(self.children[0], seed)

    def set_round(self, round_index: int) -> None:
        if round_index >= self._switch_round and not self._has_switched:
            self._has_switched = True
            reset_child(after := self.children[1], self._seed)
            for feedback in self._history:
                deliver_feedback(after, feedback)
            self._history = []
        super().set_round(round_index)

    def score(self, obs: Observation) -> Array:
        angle = 2 * math.pi * self.round * self.day / self._switch_round
        sine, cosine = 2 * obs["platform"][_HOUR_COLUMNS] - 1
        if math.hypot(sine - math.sin(angle), cosine - math.cos(angle)) > 1e-4:
            raise ValueError(
                f"{self.name} is at round {self.round}, and this observation is not: pass it the "
                "latest observation of an environment made with make_env(policy)"
            )
        return self.compute_child_scores(int(self._has_switched), obs)

    def update(self, feedback: Feedback) -> None:
        if self.warm and not self._has_switched:
            self._history.append(Feedback(*(column.copy() for column in feedback)))
        super().update(feedback)

    def select_feedback(self, index: int, feedback: Feedback) -> Array | None:
        if index == 1 and self.warm and self._has_switched:
            return None
        return (feedback.round >= self._switch_round) == index


def find_switches(policy: Policy) -> list[Switch]:
    """Return every `Switch` among `policy` and its descendants."""
    children = policy.children if isinstance(policy, Composite) else ()
    nested = [switch for child in children for switch in find_switches(child)]
    return [policy, *nested] if isinstance(policy, Switch) else nested
