"""Policies whose scores come from one compiled function."""

from typing import Any, ClassVar

from feedgym.api.kernels import Scorer
from feedgym.api.simulation import Observation, get_ranked_pool
from feedgym.api.utils import Array
from feedgym_baselines.policies.base import Policy
from feedgym_baselines.policies.runtime.feature_guard import DeclaredFeatures, remove_guard
from feedgym_baselines.policies.runtime.observation_filter import ObservationFilter, get_filter


class CompiledPolicy(Policy):
    """Subclasses define `_build_scorer`, whose scorer masks the candidates of other pools.

    The class keyword `compiled=True` lets callers use that scorer in place of `score`. It is not
    inherited, because a subclass may have overridden anything.
    """

    _allows_scorer: ClassVar[bool] = False
    _scorer_cache: tuple[ObservationFilter, Scorer | None] | None = None

    def __init_subclass__(cls, compiled: bool = False, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._allows_scorer = compiled

    def _build_scorer(self, obs: Observation) -> Scorer:
        raise NotImplementedError

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        vars(self).pop("_scorer_cache", None)  # it holds stale parameters

    def score(self, obs: Observation) -> Array:
        if type(obs["features"]) is DeclaredFeatures:
            obs = remove_guard(obs)
        return self._build_scorer(obs)(obs["features"], obs["mask"])

    vars(score)["masks_other_pools"] = True  # saves ObservationFilter a pass over the features

    def _get_compiled_scorer(self, obs: Observation) -> Scorer | None:
        if type(obs["features"]) is DeclaredFeatures:
            return None
        if (cache := self._scorer_cache) is None or not cache[0].matches(obs):
            view = get_filter(self, obs)
            cache = vars(self)["_scorer_cache"] = view, self._build_checked_scorer(view, obs)
        return cache[1]

    def _build_checked_scorer(self, view: ObservationFilter, obs: Observation) -> Scorer | None:
        """Return the scorer if it honours the current `pools` and `features`, or else None."""
        if "score" in vars(self) or not self._supports_scorer():
            return None
        inherits_score = type(self).score is CompiledPolicy.score
        if not (inherits_score or self._allows_scorer):
            return None
        features_read = view.list_features_read(self._build_scorer, obs)
        ranked_pools = {pool for name in features_read if (pool := get_ranked_pool(name))}
        ignored_pools = [pool for pool in view.eligible_pools if pool not in ranked_pools]
        if inherits_score and ranked_pools and ignored_pools:
            raise ValueError(
                f"{self.name} ranks only the pools {sorted(ranked_pools)}, so {ignored_pools[0]!r} "
                "in its `pools` can have no effect: override `score` to rank that pool"
            )
        return self._build_scorer(obs) if self._allows_scorer and not view.has_ineligible else None

    def _supports_scorer(self) -> bool:
        """Return whether the scorer is valid for the current parameters."""
        return True
