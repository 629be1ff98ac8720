"""Promotion or demotion of creators in any policy's ranking."""

import math
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from feedgym import Scenario
from feedgym.api.simulation import Observation
from feedgym.api.utils import Array
from feedgym_baselines.policies.composite.base import Composite
from feedgym_baselines.validators import check_parameter


class Boost(Composite):
    """Promotes or demotes the items of one group, or of a list of creators.

    Args:
        policy: The base policy, in any form that `evaluate` accepts.
        factor: Divides each item's rank, so its effect is independent of the scale of the scores.
            At 2 rank 10 competes for rank 5, at 0.5 for rank 20, and at 0 the item is excluded.
        group: A group label of the graph or user table.
        creators: User ids, instead of `group`.
    """

    identities = True

    def __init__(
        self,
        policy: Any,
        factor: float,
        *,
        group: Hashable | None = None,
        creators: Iterable[Hashable] | None = None,
    ) -> None:
        super().__init__(policy)
        check_parameter("factor", factor, 0)
        if (group is None) == (creators is None):
            raise ValueError("Boost takes either group or creators")
        if creators is not None and (isinstance(creators, str) or not np.iterable(creators)):
            raise ValueError(f"creators must be a list of ids, not {creators!r}")
        self.factor, self.group = factor, group
        self.creators = None if creators is None else list(creators)
        if self.creators == []:
            raise ValueError("creators is empty")
        self._target_mask: Array | None = None  # indexed by group or user

    @property
    def name(self) -> str:
        target = f"{len(self.creators)} creators" if self.creators else f"group={self.group!r}"
        return f"Boost({self.children[0].name}, {self.factor:g}, {target})"

    def _adapt_scenario(self, scenario: Scenario, trim: bool = True) -> Scenario:
        source = scenario.network or scenario.population
        if self.creators:
            ids = source.ids.tolist() if source else range(scenario.settings.n_users)
            self._target_mask = _build_mask("creator", self.creators, ids)
        else:
            labels = (source and source.group_labels.tolist()) or range(scenario.n_groups)
            self._target_mask = _build_mask("group", [self.group], labels)
            if self._target_mask.all():
                raise ValueError("group can have no effect here: it needs two groups or more")
        return super()._adapt_scenario(scenario, trim)

    def score(self, obs: Observation) -> Array:
        if self._target_mask is None:
            raise ValueError(f"{self.name} reads ids: make its environment with make_env(policy)")
        is_target = self._target_mask[obs["creator_ids" if self.creators else "creator_groups"]]
        ranks = compute_ranks(self.compute_child_scores(0, obs))
        # The exponent breaks rank ties: a promoted item wins them, and a demoted item loses them.
        adjusted = ranks * (self.factor ** -(1 + 1e-9) if self.factor else math.inf)
        return -np.where(is_target, adjusted, ranks)


def compute_ranks(scores: Array) -> Array:
    """Return 1-based ranks, with ties broken as in a feed. An excluded candidate gets infinity."""
    ranks = np.empty(scores.shape)
    order = np.argsort(-scores, axis=1, kind="stable")
    np.put_along_axis(ranks, order, np.arange(1.0, scores.shape[1] + 1), axis=1)
    return np.where(np.isfinite(scores), ranks, -scores)  # NaN and +inf remain invalid


def _build_mask(kind: str, requested: list[Any], known: Any) -> Array:
    indices = {label: index for index, label in enumerate(known)}
    mask = np.zeros(len(indices), bool)
    for label in requested:
        if label not in indices:
            examples = ", ".join(map(repr, known[:5])) + ", ..." * (len(known) > 5)
            raise ValueError(f"the scenario has no {kind} {label!r}; it has {examples}")
        mask[indices[label]] = True
    return mask
