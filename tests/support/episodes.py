"""Episodes with settings simple enough to analyse by hand, for tests of the mechanisms."""

import math

import numpy as np
import pytest

from feedgym_baselines import make_policy
from tests.support.scenarios import make_unwrapped_env

RANDOM_POLICY = make_policy("Random")


def start_uniform_episode(relevance=0.5, **settings):
    """Start an episode in which all users are always active and all items are equally relevant."""
    defaults = {
        "activity": 1,
        "hourly_activity": (1,),
        "days": 3,
        "window": 4,
        "relevance_bias": math.log(relevance / (1 - relevance)),
        "topic_bonus": 0,
        "follow_bonus": 0,
        "author_quality_sigma": 0,
        "item_quality_sigma": 0,
        "repeat_factor": 1,
        "record_impressions": True,
    }
    if "topology" not in settings:
        defaults["n_users"] = 200
    return RecordedEpisode(**defaults | settings)


class RecordedEpisode:
    def __init__(self, **settings):
        self.env = make_unwrapped_env(**settings)
        self.obs, self.info = self.env.reset(seed=0)

    def step(self, policy=RANDOM_POLICY):
        self.obs, _, _, _, self.info = self.env.step(policy(self.obs))

    def simulate(self, policy=RANDOM_POLICY, days=None):
        settings = self.env.settings
        for _ in range((days or settings.days) * settings.rounds_per_day):
            self.step(policy)
        return self


def score_empty_feed(obs):
    return np.full(obs["mask"].shape, -np.inf)


def approx_binomial(probability, trials):
    """Match a frequency within four standard errors of `probability`."""
    return pytest.approx(
        probability, abs=4 * math.sqrt(probability * (1 - probability) / trials) + 1e-9
    )
