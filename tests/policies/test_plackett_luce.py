"""A PlackettLuce policy is seeded by the run's seed, however it overrides `reset`."""

from dataclasses import dataclass

import gymnasium
import numpy as np
import pytest

from feedgym import feature
from feedgym_baselines import PlackettLuce, evaluate
from tests.support.scenarios import DENSE, assert_same_run, run_episode


class Sampler(PlackettLuce):
    def logits(self, obs):
        return feature(obs, "estimated_relevance")


class OwnReset(Sampler):
    def reset(self, seed):
        self.last_seed = seed


class ChainedReset(OwnReset):
    def reset(self, seed):
        super().reset(seed=seed)


class ResetMixin:
    def reset(self, seed):
        self.last_seed = seed


class MixedIn(ResetMixin, Sampler):
    pass


@dataclass(frozen=True)
class Frozen(Sampler):
    def reset(self, seed):
        pass


class OwnGenerator(Sampler):
    def reset(self, seed):
        self.random = np.random.default_rng([seed, 1])


def run_reference(seed):
    """Gumbel-max sampling with the documented seed, without PlackettLuce."""
    generator = np.random.default_rng([seed, 1])

    def sample_scores(obs):
        scores = feature(obs, "estimated_relevance").astype(float)
        scores[obs["mask"]] += generator.gumbel(size=obs["mask"].sum())
        return scores

    return run_episode(gymnasium.make("FeedVisibility-v0", **DENSE), sample_scores, seed)


@pytest.mark.slow
@pytest.mark.parametrize("cls", [Sampler, OwnReset, ChainedReset, MixedIn, Frozen, OwnGenerator])
def test_draws_follow_the_run_seed(cls):
    policy = cls()
    for seed, run in evaluate(policy, 2, workers=1, **DENSE).iterrows():
        assert_same_run(run, *run_reference(seed))
        policy.reset(seed)
        assert_same_run(
            run, *run_episode(gymnasium.make("FeedVisibility-v0", **DENSE), policy, seed)
        )


def test_the_first_draw_uses_seed_0_without_calling_reset():
    policy = OwnReset()
    assert run_episode(gymnasium.make("FeedVisibility-v0", **DENSE), policy) == run_reference(0)
    assert not hasattr(policy, "last_seed")
    policy.reset(5)
    assert policy.last_seed == 5


def test_a_generator_of_another_type_is_rejected():
    with pytest.raises(ValueError, match=r"must be a numpy\.random\.Generator, not int"):
        Sampler().random = 3
