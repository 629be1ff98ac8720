"""A policy's `pools` and `features`: their validation, and the scenario that they require."""

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from feedgym import RETRIEVAL, Scenario, make_scenario
from feedgym.api.simulation import Observation, get_pool_sizes, get_rank_feature, get_ranked_pool
from feedgym.api.utils import format_unknown_name
from feedgym_baselines.policies.runtime.observation_blocks import check_not_rescaled, get_feed_size

if TYPE_CHECKING:
    from feedgym_baselines.policies.base import Policy

OWN_POOL = "own"  # the pool that `Policy.retrieve` fills


class Declarations(NamedTuple):
    pools: tuple[str, ...] | None  # the eligible pools, including OWN_POOL
    features: tuple[str, ...] | None
    primary_pool: str | None
    retrieves: bool
    pointwise: bool

    @property
    def reads_everything(self) -> bool:
        return self.features is None and not self.retrieves

    def list_visible_pools(self, pools: Iterable[str]) -> list[str]:
        if self.reads_everything or self.pools is None:
            return list(pools)
        required = {*self.pools, self.primary_pool, *map(get_ranked_pool, self.features or ())}
        return [pool for pool in pools if pool in required]

    def list_readable(self, pools: Iterable[str], features: Collection[str]) -> tuple[str, ...]:
        """Return the features that the policy may read, given the scenario's pools and features."""
        if self.reads_everything:
            return merge_unique(features, map(get_rank_feature, self.pools or ()))
        declared = self.features
        if declared is None:
            declared = tuple(name for name in features if not get_ranked_pool(name))
        ranked = () if self.pointwise and self.pools is None else self.list_visible_pools(pools)
        return merge_unique(map(get_rank_feature, ranked), declared)


def read_declarations(policy: "Policy") -> Declarations:
    for name in ("pools", "features"):
        if isinstance(value := getattr(policy, name), str):
            raise ValueError(f"{policy.name}: {name} must be a tuple, such as ({value!r},)")
    retrieves = policy._overrides("retrieve")
    pools = merge_unique([OWN_POOL], policy.pools or ()) if retrieves else policy.pools
    if policy.pool_size is not None and not retrieves:
        raise ValueError(f"{policy.name}: pool_size can have no effect without `retrieve`")
    if pools is not None and not pools:
        raise ValueError(f"{policy.name} has pools={pools!r}, so it has no pool to rank")
    return Declarations(pools, policy.features, policy.primary_pool, retrieves, policy._pointwise)


def adapt_scenario(policy: "Policy", scenario: Scenario, trim: bool) -> Scenario:
    """Add the pools, features and settings that `policy` requires. If `trim`, drop the others."""
    _check_field_overrides(policy)
    declared, changes = read_declarations(policy), dict(policy.settings)
    sizes, feed_size = scenario.pool_sizes, scenario.settings.feed_size
    if declared.retrieves:
        if OWN_POOL in sizes:
            raise ValueError(f"custom_pools: {policy.name} reserves the name {OWN_POOL!r}")
        changes["custom_pools"] = {**scenario.custom_pools, OWN_POOL: policy.retrieve}
        sizes[OWN_POOL] = feed_size if policy.pool_size is None else policy.pool_size
    _check_pools(policy, sizes, feed_size)
    features = declared.list_readable(sizes, scenario.feature_names)
    # An overridden __call__ receives the observation without the feature guard.
    if trim and (declared.pointwise or policy._has_default_call()):
        visible_pools = declared.list_visible_pools(sizes)
        sizes = {pool: size * (pool in visible_pools) for pool, size in sizes.items()}
    else:
        features = merge_unique(scenario.feature_names, features)
    if sizes != scenario.pool_sizes:
        changes["pools"] = sizes
    if features != scenario.feature_names:
        changes["features"] = features or (get_rank_feature("newest"),)  # must not be empty
    if policy.identities or policy._is_learner:
        changes["identities"] = True
    return make_scenario(scenario, **changes) if changes else scenario


def check_environment(policy: "Policy", obs: Observation) -> None:
    """Raise ValueError if the environment that produced `obs` lacks what `policy` requires."""
    _check_field_overrides(policy)
    check_not_rescaled(obs, policy.name)
    sizes, prefix = get_pool_sizes(obs), f"{policy.name} needs an environment made with"
    for name, expected in policy.settings.items():
        if (actual := obs["retrieval"].item(RETRIEVAL.index(name))) != expected:
            raise ValueError(f"{prefix} {name}={expected}, not {actual}")
    if policy._overrides("retrieve") and OWN_POOL not in sizes:
        raise ValueError(f"{prefix} make_env(policy), because it overrides `retrieve`")
    if (policy.identities or policy._is_learner) and "reader_ids" not in obs:
        raise ValueError(f"{prefix} identities=True")
    _check_pools(policy, sizes, get_feed_size(obs))


def merge_unique(*lists: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for names in lists for name in names))


def _check_field_overrides(policy: "Policy") -> None:
    """Reject a class attribute that the inherited dataclass `__init__` shadows with its default."""
    for name, field in getattr(policy, "__dataclass_fields__", {}).items():
        value = getattr(type(policy), name, default := field.default)
        is_shadowed = vars(policy).get(name, value) is default
        if is_shadowed and value is not default and not np.array_equal(value, default):
            raise ValueError(
                f"{type(policy).__name__} sets {name} = {value!r} as a class attribute, which the "
                f"inherited default {default!r} overrides. Decorate the class with @dataclass and "
                f"annotate it, as in {name}: {type(value).__name__} = {value!r}"
            )


def _check_pools(policy: "Policy", sizes: Mapping[str, int], feed_size: int) -> None:
    pools = read_declarations(policy).pools or ()
    for pool in (*pools, *filter(None, [policy.primary_pool])):
        if pool not in sizes:
            raise ValueError(f"{policy.name} needs an {format_unknown_name('pool', pool, sizes)}")
    for pool in pools:
        if sizes[pool] < (min_size := policy._get_min_pool_size(pool, feed_size)):
            actual = f"has size {sizes[pool]}" if sizes[pool] else "is dropped"
            raise ValueError(
                f"{policy.name} needs the pool {pool!r} with size {min_size} or more; it {actual}"
            )
