"""Conversion of a policy's scores to the environment's action."""

import math
from typing import TYPE_CHECKING

import numpy as np

from feedgym import read_feedback
from feedgym.api.kernels import (
    as_table,
    count_valid_candidates,
    inlined,
    kernel,
    score_rows,
    select_top_columns,
)
from feedgym.api.simulation import Observation
from feedgym.api.utils import Array
from feedgym_baselines.policies.runtime import observation_blocks as blocks
from feedgym_baselines.policies.runtime.feedback import deliver_feedback
from feedgym_baselines.policies.runtime.observation_filter import compute_eligible_scores

if TYPE_CHECKING:
    from feedgym_baselines.policies.base import Policy


def compute_action(policy: "Policy", obs: Observation) -> Array:
    """Encode each feed as evenly spaced scores in the action space, so clipping cannot alter it."""
    if isinstance(obs, np.ndarray) or "mask" not in obs:
        raise ValueError(f"{policy.name} ranks only the observations of FeedVisibility-v0")
    mask = obs["mask"]
    if mask.ndim > 2:
        blocks.check_not_rescaled(obs, policy.name)
        if policy._is_learner and len(mask) > 1:
            raise ValueError(f"{policy.name} learns, so each environment needs its own instance")
        return np.stack(list(map(policy, blocks.split_batch(obs))))
    if "feedback" in obs and policy._is_learner:
        deliver_feedback(policy, read_feedback(obs))
    action = np.empty(mask.shape, np.float32)
    if scorer := policy._get_compiled_scorer(obs):
        features = np.ascontiguousarray(obs["features"], np.float32)
        _score_and_write_action(*scorer.compiled, features, mask, blocks.get_feed_size(obs), action)
    else:
        scores = np.ascontiguousarray(compute_eligible_scores(policy, policy.score, obs))
        _write_action(scores, mask, blocks.get_feed_size(obs), action)
    return action


def compute_serving_scores(policy: "Policy", obs: Observation) -> Array:
    """Return scores that serve the same feeds as `policy(obs)`, without encoding an action."""
    if scorer := policy._get_compiled_scorer(obs):
        return scorer(obs["features"], obs["mask"])
    if policy._has_default_call():
        return compute_eligible_scores(policy, policy.score, obs)
    return policy(obs)


@kernel
def _write_action(scores: Array, mask: Array, k: int, action: Array) -> None:
    size = mask.shape[1] + 1 + k
    _write_rows(scores, mask, k, action, np.empty(size), np.empty(size, np.uint64))


@kernel
def _score_and_write_action(
    address: int, columns: Array, params: Array, features: Array, mask: Array, k: int, action: Array
) -> None:
    scores, indices = np.empty(mask.shape), np.empty(mask.shape[1] + 1 + k, np.uint64)
    score_rows((address, columns, params), features, mask, scores, indices)
    _write_rows(scores, mask, k, action, np.empty(len(indices)), indices)


@inlined
def _write_rows(
    scores: Array, mask: Array, k: int, action: Array, values: Array, indices: Array
) -> None:
    """The buffers `values` and `indices` hold the top k, then all eligible candidates."""
    scores, mask, action = as_table(scores), as_table(mask), as_table(action)
    top_scores, eligible_scores = as_table(values)[:k], as_table(values)[k:]
    top_indices, columns = as_table(indices)[:k], as_table(indices)[k:]
    action.fill(-1.0)
    for row in range(len(mask)):
        candidate_count, count, is_valid = count_valid_candidates(mask[row]), 0, True
        for column in range(candidate_count):
            score = scores[row, column]
            # An unconditional store with a conditional increment is faster than a branch.
            eligible_scores[count], columns[count] = score, column
            count += score != -math.inf
            is_valid &= score < math.inf
        size = select_top_columns(eligible_scores[:count], top_scores, top_indices) if count else 0
        if size < min(k, candidate_count):
            action[row].fill(-math.inf)  # only -inf excludes the other candidates
        for position in range(size):
            action[row, columns[top_indices[position]]] = 1.0 - position / k
        if not is_valid:
            action[row].fill(math.nan)  # the environment rejects NaN
