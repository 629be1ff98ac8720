"""The score: 0 for Random and 100 for a task's reference, with its interval."""

import math
from typing import NamedTuple

import numpy as np

from feedgym.api.utils import Array
from feedgym_baselines.evaluation.statistics import compute_t_margin


class Score(NamedTuple):
    mean_reward: float
    score: float
    low: float
    high: float


def compute_score(rewards: Array, random_rewards: Array, reference_rewards: Array) -> Score:
    """Normalize `rewards`. The arguments are three policies' mean rewards on the same seeds.

    Seeds differ more than good policies do, so the 95% t interval is of paired differences, with
    the ratio of the two mean gains linearized (delta method).
    """
    gains, reference_gains = rewards - random_rewards, reference_rewards - random_rewards
    ratio = gains.mean() / reference_gains.mean()
    residuals = (gains - ratio * reference_gains) / reference_gains.mean()
    # The margin is linear in the standard error; this order of operations preserves rounding.
    margin = compute_t_margin(residuals.std(ddof=1), len(gains) - 1) / math.sqrt(len(gains))
    return Score(float(rewards.mean()), *(100 * (ratio + np.array([0, -margin, margin]))).tolist())
