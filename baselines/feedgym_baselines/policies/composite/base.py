"""The base class of policies that combine child policies."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from feedgym import Feedback, PublicState, Scenario, Settings, make_scenario, read_feedback
from feedgym.api.simulation import Observation, get_rank_feature, get_ranked_pool
from feedgym.api.utils import Array
from feedgym_baselines.execution.serialization import find_objects, serialize
from feedgym_baselines.policies.adapters.conversion import as_policy
from feedgym_baselines.policies.base import Policy
from feedgym_baselines.policies.runtime.actions import compute_serving_scores
from feedgym_baselines.policies.runtime.declarations import merge_unique
from feedgym_baselines.policies.runtime.feedback import LAST_ROUND_KEY, deliver_feedback
from feedgym_baselines.policies.runtime.observation_blocks import IDENTITY_BLOCKS
from feedgym_baselines.policies.runtime.observation_subset import ObservationSubset, scatter_scores


class _ChildLayout(NamedTuple):
    """The observation layout that a child has when it runs alone."""

    pools: dict[str, str | None]  # as in ObservationSubset
    features: tuple[str, ...]
    identities: bool


class Composite(Policy):
    """Subclasses implement `score` from `compute_child_scores`.

    The scenario has the union of the children's pools and features. Each child receives its subset.
    """

    _has_propensities = False
    # Whether children are always deep copies, and not only when they share a learner.
    isolates_children = False

    def __init__(self, *children: Any) -> None:
        self.children = tuple(map(as_policy, children))
        self.round = 0
        self.scenario_settings: Settings | None = None  # set by `_adapt_scenario`
        self._layouts: list[_ChildLayout] = []
        self._subsets: dict[int, ObservationSubset] = {}

    def is_active(self, index: int) -> bool:
        """Return whether child `index` retrieves in the next round."""
        return True

    def select_feedback(self, index: int, feedback: Feedback) -> Array | None:
        """Return a mask of the slots that child `index` learns from, or None for all."""
        return None

    def set_round(self, round_index: int) -> None:
        """The environment calls this before each round's retrieval."""
        self.round = round_index
        for index, child in enumerate(self.children):
            if isinstance(child, Composite) and self.is_active(index):
                child.set_round(round_index)

    def compute_child_scores(self, index: int, obs: Observation) -> Array:
        """Return the scores of child `index` in the shape of the mask, with -inf where excluded."""
        visible, columns = obs, None
        if self._layouts:
            layout = self._layouts[index]
            if index not in self._subsets:
                self._subsets[index] = ObservationSubset(obs, layout.pools, layout.features)
            visible, columns = self._subsets[index].extract(obs)
            if not layout.identities:
                visible = {key: visible[key] for key in visible if key not in IDENTITY_BLOCKS}
            elif (selected := self.select_feedback(index, read_feedback(obs))) is not None:
                # A policy that the child calls reads its feedback from this block.
                rows, block = np.flatnonzero(selected), np.full_like(obs["feedback"], -1)
                block[: len(rows)] = obs["feedback"][rows]
                visible = visible | {"feedback": block}
        scores = scatter_scores(compute_serving_scores(self.children[index], visible), columns, obs)
        return np.where(obs["mask"], scores, np.float64(-math.inf))

    @property
    def settings(self) -> dict[str, Any]:
        return {name: value for child in self.children for name, value in child.settings.items()}

    @property
    def _is_learner(self) -> bool:
        return any(child._is_learner for child in self.children)

    def reset(self, seed: int) -> None:
        self.round, self._subsets = 0, {}
        for child in self.children:
            reset_child(child, seed)

    def update(self, feedback: Feedback) -> None:
        for index, child in enumerate(self.children):
            if child._is_learner:
                selected = self.select_feedback(index, feedback)
                columns = feedback if selected is None else (each[selected] for each in feedback)
                deliver_feedback(child, Feedback(*columns))

    def _adapt_scenario(self, scenario: Scenario, trim: bool = True) -> Scenario:
        self._isolate_children(scenario)
        custom_pools, sizes = dict(scenario.custom_pools), dict.fromkeys(scenario.pool_sizes, 0)
        features: list[str] = [] if trim else list(scenario.feature_names)
        self._layouts, self._subsets, self.scenario_settings = [], {}, scenario.settings
        for index, child in enumerate(self.children):
            solo = child._adapt_scenario(scenario)
            self._check_shared_settings(child, solo)
            names = {p: p if p in scenario.pool_sizes else f"{p}_{index}" for p in solo.pool_sizes}
            for pool, size in solo.pool_sizes.items():
                sizes[names[pool]] = max(size, sizes.get(names[pool], 0))
                if pool not in scenario.pool_sizes:
                    retrieve = solo.custom_pools[pool]
                    custom_pools[names[pool]] = functools.partial(self._retrieve, index, retrieve)
            features += [name for name in solo.feature_names if not get_ranked_pool(name)]
            pools = {pool: names[pool] if size else None for pool, size in solo.pool_sizes.items()}
            self._layouts.append(_ChildLayout(pools, solo.feature_names, solo.settings.identities))
        needs_ids = any(layout.identities for layout in self._layouts)
        return make_scenario(
            scenario,
            custom_pools=custom_pools,
            pools=sizes if trim else sizes | scenario.pool_sizes,
            features=merge_unique(features, map(get_rank_feature, sizes)),
            identities=self.identities or self._is_learner or needs_ids,
            **self.settings,
        )

    def _isolate_children(self, scenario: Scenario) -> None:
        """Replace later children by copies, so that no object learns from two children."""
        models = scenario.attention_model, scenario.creator_model
        hooks = scenario.custom_pools, scenario.custom_terms, *models
        children = list(self.children)
        for index in range(1, len(children)):
            if self.isolates_children or _find_common_learners(children[:index], children[index]):
                children[index] = serialize(children[index], shared_with=hooks).load()
                for learner in _find_common_learners(children[:index], children[index]):
                    raise ValueError(
                        f"{learner.name} is in two children of {self.name} and in a hook, so it "
                        "would learn from both: give each child its own instance"
                    )
        self.children = tuple(children)

    def _check_shared_settings(self, child: Policy, solo: Scenario) -> None:
        """Retrieval runs once for all children, so each of its settings has a single value."""
        for name, value in self.settings.items():
            is_used = solo.pool_sizes["user_cf"] or "similar_followers" in solo.feature_names
            if is_used and (actual := getattr(solo.settings, name)) != value:
                raise ValueError(
                    f"{child.name} needs {name}={actual}, and another child of {self.name} needs "
                    f"{value}; a run can have only one value"
                )

    def _retrieve(self, index: int, retrieve: Callable[..., Any], state: PublicState) -> Any:
        return retrieve(state) if self.is_active(index) else []


def get_primary_pools(policy: Policy) -> set[str | None]:
    """Return the `primary_pool` of each leaf policy, by its name in the shared scenario."""
    if not isinstance(policy, Composite):
        return {policy.primary_pool}
    return {
        pool and (layout.pools[pool] or pool)
        for child, layout in zip(policy.children, policy._layouts, strict=True)
        for pool in get_primary_pools(child)
    }


def reset_child(child: Policy, seed: int) -> None:
    child.reset(seed)
    vars(child).pop(LAST_ROUND_KEY, None)  # a round of the previous episode


def _find_common_learners(earlier: list[Policy], child: Policy) -> list[Policy]:
    objects = find_objects(child).values()
    learners = [each for each in objects if isinstance(each, Policy) and each._is_learner]
    earlier_objects = find_objects(earlier) if learners else {}
    return [each for each in learners if id(each) in earlier_objects]
