"""The environment in which `evaluate` runs a policy, for custom step loops."""

import dataclasses
from typing import Any

import gymnasium

from feedgym import Scenario, make_scenario
from feedgym.api.envs import FeedVisibilityEnv
from feedgym.api.simulation import Observation, Simulation
from feedgym_baselines.evaluation.global_rng import seed_global_rngs
from feedgym_baselines.evaluation.run import notify_policy
from feedgym_baselines.evaluation.validation import check_not_overridden
from feedgym_baselines.policies.adapters.conversion import as_policy
from feedgym_baselines.policies.base import Policy
from feedgym_baselines.policies.composite.base import Composite
from feedgym_baselines.policies.composite.switch import find_switches


def make_env(
    policy: Any, render_mode: str | None = None, vector_reward: bool = False, **settings: Any
) -> "PolicyEnv":
    """Create FeedVisibility-v0 with the pools, features and ids that a policy requires.

    After `env.reset(seed=seed)`, a loop of `env.step(policy(obs))` reproduces `evaluate`.

    Args:
        policy: A policy, in any form that `evaluate` accepts.
        render_mode: As in Gymnasium.
        vector_reward: Whether the reward is a vector of its terms.
        **settings: The environment's settings.

    Returns:
        An environment that resets and updates `env.policy`, and calls its `retrieve`.
    """
    policy = as_policy(policy)
    check_not_overridden([policy], settings)
    return PolicyEnv(policy, make_scenario(**settings), render_mode, vector_reward)


@dataclasses.dataclass(frozen=True)
class _EntryPoint:
    """Gymnasium deep-copies specs, which would leave `retrieve` bound to a copy of the policy."""

    policy: Policy
    scenario: Scenario
    metadata = FeedVisibilityEnv.metadata

    def __call__(self, **changes: Any) -> "PolicyEnv":
        return make_env(self.policy, **{"scenario": self.scenario, **changes})

    def __deepcopy__(self, memo: dict[int, Any]) -> "_EntryPoint":
        return self


class PolicyEnv(FeedVisibilityEnv):
    """Drives `policy`. If `trim`, only its declared pools and features are computed."""

    def __init__(
        self,
        policy: Policy,
        scenario: Scenario,
        render_mode: str | None = None,
        vector_reward: bool = False,
        trim: bool = True,
    ) -> None:
        super().__init__(
            render_mode, vector_reward, scenario=policy._adapt_scenario(scenario, trim)
        )
        self.policy, self._base_scenario, self._trim = policy, scenario, trim
        spec = gymnasium.spec("FeedVisibility-v0")
        self._needs_policy = self.scenario.has_hooks or bool(find_switches(policy))
        if self._needs_policy:
            self.spec = dataclasses.replace(spec, entry_point=_EntryPoint(policy, scenario))
        else:
            self.spec = dataclasses.replace(spec, kwargs={"scenario": self.scenario})

    def _build_spec_kwargs(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        return kwargs if self._needs_policy else super()._build_spec_kwargs(kwargs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, float]]:
        gymnasium.Env.reset(self, seed=seed)  # validates the seed
        if seed is not None:
            seed_global_rngs(seed)
        if isinstance(self.policy, Composite):  # another environment may have bound it since
            self.policy._adapt_scenario(self._base_scenario, self._trim)
        self.policy.reset(int(self.np_random.integers(2**32)) if seed is None else seed)
        return super().reset(seed=seed, options=options)

    def _build_step_result(
        self, simulation: Simulation
    ) -> tuple[Observation, float, dict[str, float]]:
        notify_policy(self.policy, simulation)
        return super()._build_step_result(simulation)
