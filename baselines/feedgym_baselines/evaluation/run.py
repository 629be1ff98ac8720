"""A run is one policy, scenario and seed. Every table, study and benchmark simulates it here."""

import contextlib
import functools
import hashlib
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from gymnasium.utils import seeding

from feedgym import Scenario, Settings
from feedgym.api.envs import compute_mean_reward, replace_undefined_with_nan
from feedgym.api.simulation import Observation, Period, Simulation, SimulationBuilder
from feedgym.api.utils import Array
from feedgym_baselines.evaluation.global_rng import GlobalRngStates
from feedgym_baselines.policies.adapters.conversion import as_policy
from feedgym_baselines.policies.base import Policy
from feedgym_baselines.policies.composite.base import Composite, get_primary_pools
from feedgym_baselines.policies.runtime.actions import compute_serving_scores
from feedgym_baselines.policies.runtime.feedback import deliver_feedback

RoundCallback = Callable[[Simulation], None]
ScoreCallback = Callable[[Observation, Array], None]
RUN_COLUMNS = ("fallback_share", "mean_reward", "feeds")  # in results, after the metrics
_MAX_FEEDS_PER_CALL = 20_000  # KeyboardInterrupt is raised only between compiled calls
_PREFIX_SESSIONS, _MIN_PREFIX_ROUNDS, _MAX_PREFIX_DAYS = 1000, 4, 2


class Run:
    """The episode that `make_env(policy).reset(seed=seed)` begins.

    It modifies the policy and hooks that it is given; `evaluation.jobs` gives it copies. The policy
    and the global random generators are seeded with `policy_seed`, by default `seed`.
    """

    def __init__(
        self, policy: Any, scenario: Scenario, seed: int, policy_seed: int | None = None
    ) -> None:
        policy_seed = seed if policy_seed is None else policy_seed
        self.policy, self.seed = as_policy(policy), seed
        self.prefix_rounds = _count_prefix_rounds(scenario.settings, bool(scenario.creator_model))
        self.prefix_digest: str | None = None  # set once `prefix_rounds` have been simulated
        self.rng_states = GlobalRngStates(policy_seed)
        builder = SimulationBuilder(self.policy._adapt_scenario(scenario))
        with self.rng_states.install():
            self.policy.reset(policy_seed)
            self.simulation = Simulation(builder, seeding.np_random(seed)[0])
            notify_policy(self.policy, self.simulation)
            # A reward term may keep state, so it is called every round, as in a step loop.
            has_terms = bool(scenario.custom_terms)
            self._latest_metrics = self.simulation.compute_metrics() if has_terms else None
            # Compiled code reads no global state, so it may run concurrently with other runs.
            self._is_compiled = not scenario.has_hooks and bool(
                self.policy._get_compiled_scorer(self.simulation.layout.allocate_observation())
            )

    @property
    def is_finished(self) -> bool:
        return self.simulation.round == self.simulation.settings.rounds

    def simulate(
        self,
        rounds: int | None = None,
        after_round: RoundCallback | None = None,
        after_scoring: ScoreCallback | None = None,
    ) -> Self:
        """Simulate `rounds` more rounds, or by default to the end."""
        simulation, end = self.simulation, self.simulation.settings.rounds
        end = end if rounds is None else min(end, simulation.round + rounds)
        is_compiled = self._is_compiled and not (after_round or after_scoring)
        with contextlib.nullcontext() if is_compiled else self.rng_states.install():
            if simulation.round < self.prefix_rounds <= end:
                self._run_rounds(self.prefix_rounds - simulation.round, after_round, after_scoring)
                self.prefix_digest = self._compute_digest()
            self._run_rounds(end - simulation.round, after_round, after_scoring)
        return self

    def _run_rounds(
        self, rounds: int, after_round: RoundCallback | None, after_scoring: ScoreCallback | None
    ) -> None:
        simulation, policy = self.simulation, self.policy
        is_observer = policy._is_learner or isinstance(policy, Composite)
        needs_python = after_round or after_scoring or is_observer or self._latest_metrics
        allocate = simulation.layout.allocate_observation
        if not needs_python and (scorer := policy._get_compiled_scorer(allocate())):
            chunk = math.ceil(_MAX_FEEDS_PER_CALL / simulation.layout.action_shape[0])
            for start in range(0, rounds, chunk):
                simulation.run_compiled(scorer, min(chunk, rounds - start))
            return
        score = functools.partial(compute_serving_scores, policy)
        for _ in range(rounds):
            obs, scores = simulation.run_round(score)
            if after_scoring:
                after_scoring(obs, scores)
            if is_observer:
                notify_policy(policy, simulation)
            if self._latest_metrics:
                self._latest_metrics = simulation.compute_metrics()
            if after_round:
                after_round(simulation)

    def _compute_digest(self) -> str:
        """Hash the impression counts, popularity, exposure, custom terms and last feeds."""
        state, metrics = self.simulation.get_public_state(), self._latest_metrics or {}
        terms = [metrics[name] for name in self.simulation.scenario.custom_terms]
        arrays = [state.impressions, state.popularity, state.creator_exposure, terms]
        # Single precision hides the last bits, which depend on the processor.
        values = np.concatenate([*arrays, self.simulation.get_served()[1].ravel()]).astype("<f4")
        return hashlib.sha256(values.tobytes()).hexdigest()[:16]

    def simulate_periods(
        self, days: int, after_round: RoundCallback | None = None
    ) -> list[dict[str, float]]:
        """Simulate to the end, and return the metrics of each period of `days` days."""
        rows: list[dict[str, float]] = []
        rounds_per_day = self.simulation.settings.rounds_per_day
        while not self.is_finished:
            period, first_day = Period(self.simulation), self.simulation.round // rounds_per_day
            self.simulate(days * rounds_per_day, after_round)
            span = {"first_day": first_day, "last_day": self.simulation.round // rounds_per_day - 1}
            rows.append({"period": len(rows), **span, **self.compute_metrics(period)})
        return rows

    def compute_metrics(self, period: Period | None = None) -> dict[str, float]:
        """Return a row of `evaluate`, for all completed rounds or for those of `period`."""
        simulation, (pool, *other_pools) = self.simulation, get_primary_pools(self.policy)
        metrics = self._latest_metrics or simulation.compute_metrics()
        if period:
            simulation = period.get_subset()
            metrics = metrics | simulation.compute_metrics()
        fallback_share = simulation.compute_empty_pool_share(pool) if pool else 0.0
        return {
            **replace_undefined_with_nan(metrics),
            "fallback_share": math.nan if other_pools else fallback_share,
            "mean_reward": compute_mean_reward(simulation, metrics),
            "feeds": simulation.feeds_served,
        }


def notify_policy(policy: Policy, simulation: Simulation) -> None:
    """Deliver feedback and the round index. Call it before each retrieval, including the first."""
    if policy._is_learner:
        deliver_feedback(policy, simulation.get_feedback())
    if isinstance(policy, Composite):
        policy.set_round(simulation.round)


def _count_prefix_rounds(settings: Settings, has_daily_hook: bool) -> int:
    """Enough for leaked state to change a feed, and few enough to cost a few per cent of a run."""
    sessions_per_round = max(settings.n_users * settings.activity, 1)
    rounds = max(_MIN_PREFIX_ROUNDS, math.ceil(_PREFIX_SESSIONS / sessions_per_round))
    limit = min(_MAX_PREFIX_DAYS * settings.rounds_per_day, settings.rounds)
    return limit if has_daily_hook else min(rounds, limit)
