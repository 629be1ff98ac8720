"""The vector reward, with MO-Gymnasium's wrappers."""

import gymnasium
import mo_gymnasium
import numpy as np
import pytest
from mo_gymnasium import wrappers
from mo_gymnasium.wrappers.vector import MOSyncVectorEnv

import feedgym  # noqa: F401

PLATFORM = {"n_users": 60, "activity": 0.2, "days": 1}
PLATFORM["reward"] = {"relevance": 2, "creator_gini": -1}
ENVS = {
    "FeedVisibility-v0": PLATFORM,
    "FeedVisibilityWeights-v0": PLATFORM,
    "PopularityLoop-v0": {"rounds": 24, "reward": {"long_tail": 2, "gini": -1}},
}


def make_vector_reward_env(env_id):
    return mo_gymnasium.make(env_id, vector_reward=True, **ENVS[env_id])


@pytest.mark.parametrize("env_id", ENVS)
def test_components_sum_to_the_scalar_and_average_to_the_metrics(env_id):
    scalar = gymnasium.make(env_id, **ENVS[env_id])
    env = wrappers.LinearReward(wrappers.MORecordEpisodeStatistics(make_vector_reward_env(env_id)))
    scalar.reset(seed=0), env.reset(seed=0), env.action_space.seed(0)
    for _ in range(24):
        action = env.action_space.sample()
        _, reward, _, _, info = env.step(action)
        assert info["vector_reward"] in env.unwrapped.reward_space
        assert reward == pytest.approx(scalar.step(action)[1], abs=1e-5)
    first, second = env.unwrapped.reward_names
    assert [first, second] == list(ENVS[env_id]["reward"])
    assert info["episode"]["r"] / 24 == pytest.approx([2 * info[first], -info[second]], abs=1e-5)


def test_normalize_and_clip_wrappers_work_in_a_vector_env():
    def make_wrapped_env():
        env = wrappers.MONormalizeReward(make_vector_reward_env("FeedVisibility-v0"), idx=0)
        return wrappers.MOClipReward(env, idx=1, min_r=-0.1, max_r=0.1)

    envs = MOSyncVectorEnv([make_wrapped_env, make_wrapped_env])
    envs.reset(seed=0), envs.action_space.seed(0)
    rewards = np.array([envs.step(envs.action_space.sample())[1] for _ in range(30)])
    assert rewards.shape == (30, 2, envs.envs[0].unwrapped.reward_dim)
    assert np.isfinite(rewards).all()
    assert np.abs(rewards[..., 1]).max() == pytest.approx(0.1)


def test_non_boolean_vector_reward_is_rejected():
    with pytest.raises(ValueError, match="vector_reward must be True or False"):
        gymnasium.make("PopularityLoop-v0", vector_reward="no")
