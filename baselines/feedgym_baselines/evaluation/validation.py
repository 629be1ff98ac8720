"""Validation of the arguments that all evaluation functions share."""

import itertools
import numbers
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from feedgym import Scenario
from feedgym.api.envs import build_reward
from feedgym.api.simulation import SimulationBuilder
from feedgym_baselines.execution.serialization import serialize
from feedgym_baselines.policies.adapters.conversion import as_policy
from feedgym_baselines.policies.base import Policy
from feedgym_baselines.policies.composite.base import Composite

MAX_SEEDS = 1_000_000


def check_policy(policy: Any, scenario: Scenario) -> SimulationBuilder:
    """Raise if `policy` cannot run in `scenario`. Return the builder of its simulations."""
    policy = as_policy(policy)
    if isinstance(policy, Composite):  # `_adapt_scenario` would modify the caller's object
        policy = serialize(policy).load()
    adapted = policy._adapt_scenario(scenario)
    build_reward(adapted)
    return SimulationBuilder(adapted)


def check_not_overridden(policies: Collection[Policy], settings: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        if all(name in p.settings and str(p.settings[name]) != str(value) for p in policies):
            raise ValueError(f"{name}={value} can have no effect: every policy sets its own")


def list_seeds(seeds: int | Iterable[int]) -> list[int]:
    if not isinstance(seeds, numbers.Integral | Iterable):
        raise ValueError(f"seeds must be a count or a list of ints, not {seeds!r}")
    iterable = seeds if isinstance(seeds, Iterable) else range(seeds)
    values = list(itertools.islice(iterable, MAX_SEEDS + 1))
    if len(values) > MAX_SEEDS:
        raise ValueError(f"seeds: the limit is {MAX_SEEDS:,} (a number is a count, not a seed)")
    if not values:
        raise ValueError("seeds is empty: give a count of 1 or more, or a list")
    for seed in values:
        if not isinstance(seed, numbers.Integral) or seed < 0:
            raise ValueError(f"a seed must be an int of 0 or more, not {seed!r}")
    if len(set(values)) < len(values):
        raise ValueError("seeds has duplicates, which would understate the variance of results")
    return list(map(int, values))
