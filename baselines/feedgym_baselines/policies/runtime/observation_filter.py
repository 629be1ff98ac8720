"""Restricts an observation to a policy's declarations, identically in every valid environment."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from feedgym import ALL_FEATURES, FEATURES, feature, feature_names
from feedgym.api.kernels import Scorer, as_table, count_valid_candidates, kernel
from feedgym.api.simulation import (
    MissingFeatureError,
    Observation,
    get_pool_sizes,
    get_rank_feature,
)
from feedgym.api.utils import Array
from feedgym_baselines.policies.runtime import declarations, feature_guard
from feedgym_baselines.policies.runtime import observation_subset as subsets
from feedgym_baselines.policies.runtime.feature_guard import (
    DeclaredFeatures,
    UndeclaredFeatureError,
)
from feedgym_baselines.policies.runtime.observation_blocks import (
    is_constant_block,
    rebuild_constants,
)

if TYPE_CHECKING:
    from feedgym_baselines.policies.base import Policy

ScoreFunction = Callable[[Observation], Any]


def compute_eligible_scores(policy: "Policy", score: ScoreFunction, obs: Observation) -> Array:
    """Apply `score` to the part of `obs` that `policy` declares. Ineligible candidates get -inf."""
    if type(obs["features"]) is DeclaredFeatures:  # called from another policy's `score`
        if declarations.read_declarations(policy).reads_everything:
            return np.where(get_eligible_mask(policy, obs), score(obs), np.float64(-math.inf))
        obs = feature_guard.remove_guard(obs)
    return get_filter(policy, obs).compute_scores(score, obs)


def get_eligible_mask(policy: "Policy", obs: Observation) -> Array:
    """Return a mask of the valid candidates that are in a declared pool."""
    pools = declarations.read_declarations(policy).pools
    if pools is None or all(pool in pools for pool, size in get_pool_sizes(obs).items() if size):
        return obs["mask"].astype(bool)
    return np.any([feature(obs, get_rank_feature(pool)) for pool in pools], axis=0)


def get_filter(policy: "Policy", obs: Observation) -> "ObservationFilter":
    """Return the policy's cached filter, rebuilt if its declarations or the layout changed."""
    cached = vars(policy).get("_observation_filter")
    if cached is None or cached.key != (policy.pools, policy.features) or not cached.matches(obs):
        declarations.check_environment(policy, obs)
        cached = vars(policy)["_observation_filter"] = ObservationFilter(policy, obs)
    return cached


class ObservationFilter:
    """Built from one observation, and valid for those that it `matches`.

    A pointwise policy gets its first observation reduced to its declared features, which verifies
    the declaration, and later ones unreduced, which saves a copy.
    """

    def __init__(self, policy: "Policy", obs: Observation) -> None:
        declared = declarations.read_declarations(policy)
        self.key = policy.pools, policy.features
        self._policy_name, self._block_count = policy.name, len(obs)
        self._constants = [(key, obs[key].tobytes()) for key in obs if is_constant_block(key)]
        sizes, available = get_pool_sizes(obs), feature_names(obs)
        visible = declared.list_visible_pools(sizes)
        self.eligible_pools = [pool for pool in declared.pools or sizes if sizes[pool]]
        self.has_ineligible = any(sizes[p] and p not in self.eligible_pools for p in visible)
        rank_names = map(get_rank_feature, self.eligible_pools if self.has_ineligible else ())
        self._eligible_ranks = subsets.get_feature_columns(obs, rank_names)
        self._subset: subsets.ObservationSubset | None = None
        self._guard_indices: Array | None = None
        self._needs_subset = self._always_needs_subset = False
        self._undeclared: set[str] = set()
        if declared.reads_everything:
            return
        readable = declared.list_readable(sizes, available)
        all_ranks = list(map(get_rank_feature, sizes))
        if declared.features is not None:
            self._undeclared = {*ALL_FEATURES, *all_ranks} - set(readable)
        required = () if declared.pointwise else declared.features or ()
        readable = tuple(name for name in readable if name in available or name in required)
        if not declared.pointwise:
            # Columns keep their default indices, even if only some were computed.
            self._names = declarations.merge_unique(FEATURES, all_ranks, readable)
            if len(readable) == len(self._names):
                readable = self._names
            else:
                indices = [readable.index(f) if f in readable else -1 for f in self._names]
                self._guard_indices = np.array(indices)
        pools = {pool: pool if pool in visible else None for pool in sizes}
        self._subset, self._needs_subset = subsets.ObservationSubset(obs, pools, readable), True
        if self._guard_indices is not None:
            self._guard_constants = rebuild_constants(obs, self._subset.sizes, self._names)
        # A pointwise score may still select a feed, so it must not receive other pools' candidates.
        is_masked = getattr(policy.score, "masks_other_pools", False) and not self.has_ineligible
        may_skip_subset = declared.pointwise and (self._subset.keeps_candidates or is_masked)
        self._always_needs_subset = not may_skip_subset

    def matches(self, obs: Observation) -> bool:
        for key, constant in self._constants:
            if key not in obs or obs[key].tobytes() != constant:
                return False
        return len(obs) == self._block_count

    def list_features_read(
        self, build_scorer: Callable[[Observation], Scorer], obs: Observation
    ) -> set[str]:
        """Return the features that a compiled scorer reads. Raise if one is not declared."""
        constants = self._subset.constants if self._subset else obs  # all that `build_scorer` reads
        names = feature_names(constants)
        return {names[column] for column in self._call_checked(build_scorer, constants).columns}

    def compute_scores(self, score: ScoreFunction, obs: Observation) -> Array:
        if self._subset and self._needs_subset:
            visible, columns = self._subset.extract(obs)
            if self._guard_indices is not None:
                visible = dict(visible)
                constants = {key: visible.pop(key) for key in self._subset.constants}
                layout = self._names, self._guard_indices, self._policy_name, constants
                guard: Any = DeclaredFeatures(visible["features"], *layout)
                visible.update(self._guard_constants, features=guard)
            scores = np.asarray(self._call_checked(score, visible))
            self._needs_subset = self._always_needs_subset
        else:
            visible, columns, scores = obs, None, np.asarray(score(obs))
        if scores.shape != (shape := visible["mask"].shape):
            raise ValueError(f"{self._policy_name} returned shape {scores.shape}, not {shape}")
        if scores.dtype != np.float32:
            scores = scores.astype(np.float64, copy=False)
        if columns is not None:
            scores = subsets.scatter_scores(scores, columns, obs)
        if len(self._eligible_ranks):
            return _mask_other_pools(scores, obs["features"], obs["mask"], self._eligible_ranks)
        return scores

    def _call_checked(self, function: Callable[[Observation], Any], obs: Observation) -> Any:
        """Report a missing feature as undeclared if that is why `obs` lacks it."""
        try:
            return function(obs)
        except MissingFeatureError as error:
            if isinstance(error, UndeclaredFeatureError) or error.feature not in self._undeclared:
                raise
            raise UndeclaredFeatureError.for_policy(self._policy_name, error.feature) from None


@kernel
def _mask_other_pools(scores: Array, features: Array, mask: Array, ranks: Array) -> Array:
    features, mask, ranks = as_table(features), as_table(mask), as_table(ranks)
    masked = np.full(mask.shape, -math.inf)
    for row in range(len(mask)):
        for column in range(count_valid_candidates(mask[row])):
            is_eligible = subsets.is_in_any_pool(features[row, column], ranks)
            masked[row, column] = scores[row, column] if is_eligible else -math.inf
    return masked
