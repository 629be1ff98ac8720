"""The observation that a scenario with fewer pools and features would have produced.

Pools are retrieved independently and candidates are sorted newest first, so the subset is exact.
"""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from feedgym import feature_names
from feedgym.api.kernels import as_table, count_valid_candidates, inlined, kernel
from feedgym.api.simulation import Observation, get_feature_column, get_pool_sizes, get_rank_feature
from feedgym.api.utils import Array
from feedgym_baselines.policies.runtime import observation_blocks as blocks


class ObservationSubset:
    """Built from one observation, and valid for every observation of the same environment.

    `pools` maps each pool of the subset to its name in `obs`, or to None if it is dropped.
    """

    def __init__(
        self, obs: Observation, pools: Mapping[str, str | None], features: tuple[str, ...]
    ) -> None:
        source_sizes = get_pool_sizes(obs)
        self.sizes = {pool: source_sizes[source] if source else 0 for pool, source in pools.items()}
        self.constants = blocks.rebuild_constants(obs, self.sizes, features)
        self._width = sum(self.sizes.values())
        self._is_identity = self.sizes == source_sizes and features == feature_names(obs)
        self.keeps_candidates = self._width == sum(source_sizes.values())
        ranks = {get_rank_feature(new): get_rank_feature(old) for new, old in pools.items() if old}
        self._selected = get_feature_columns(obs, [ranks.get(name, name) for name in features])
        self._ranks = get_feature_columns(obs, [] if self.keeps_candidates else ranks.values())

    def extract(self, obs: Observation) -> tuple[Observation, Array | None]:
        """Return the subset and, if candidates were dropped, each candidate's column in `obs`."""
        if self._is_identity:
            return obs, None
        shape = (len(obs["mask"]), self._width)
        features, columns = np.zeros((*shape, len(self._selected)), np.float32), np.full(shape, -1)
        _gather_rows(obs["features"], obs["mask"], self._ranks, self._selected, features, columns)
        subset = {name: block for name, block in obs.items() if not blocks.is_constant_block(name)}
        subset |= {"features": features, "mask": columns >= 0, **self.constants}
        if self.keeps_candidates:
            return subset, None
        for name in blocks.CANDIDATE_IDS & obs.keys():
            subset[name] = np.where(subset["mask"], np.take_along_axis(obs[name], columns, 1), -1)
        return subset, columns


def get_feature_columns(obs: Observation, names: Iterable[str]) -> Array:
    """Return unsigned indices, so that kernels skip the check for negative indices."""
    return np.array([get_feature_column(obs, name) for name in names], np.uint64)


def scatter_scores(scores: Array, columns: Array | None, obs: Observation) -> Array:
    """Return a subset's `scores` in the columns of `obs`, with -inf for the other candidates."""
    if columns is None:
        return scores
    result = np.full(obs["mask"].shape, -math.inf)
    _scatter_rows(np.ascontiguousarray(scores, np.float64), columns, result)
    return result


@kernel
def _gather_rows(
    features: Array, mask: Array, ranks: Array, selected: Array, gathered: Array, columns: Array
) -> None:
    features, mask, ranks = as_table(features), as_table(mask), as_table(ranks)
    for row in range(len(mask)):
        count = 0
        for column in range(count_valid_candidates(mask[row])):
            if is_in_any_pool(features[row, column], ranks):
                columns[row, count] = column
                for index in range(len(selected)):
                    gathered[row, count, index] = features[row, column, selected[index]]
                count += 1


@kernel
def _scatter_rows(scores: Array, columns: Array, result: Array) -> None:
    for row in range(len(columns)):
        for index in range(columns.shape[1]):
            if columns[row, index] >= 0:
                result[row, columns[row, index]] = scores[row, index]


@inlined
def is_in_any_pool(candidate: Array, ranks: Array) -> bool:
    """`ranks` are the columns of the pools' rank features. If it is empty, return True."""
    is_member = len(ranks) == 0
    for index in range(len(ranks)):
        is_member |= candidate[ranks[index]] > 0
    return is_member
