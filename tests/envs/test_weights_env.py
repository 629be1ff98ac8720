"""FeedVisibilityWeights-v0, and Stable-Baselines3's algorithms on it."""

import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from stable_baselines3 import PPO, SAC

import feedgym
from feedgym_baselines import PAPER_POLICIES, evaluate
from tests.support.scenarios import SMALL, assert_same_run, make_unwrapped_env, run_episode

pytestmark = pytest.mark.torch

ENV_ID = "FeedVisibilityWeights-v0"
FAIR_REWARD = {"reward": {"relevance": 1.0, "creator_gini": -1.0}}


def make_one_hot(name):
    return np.array([feature == name for feature in feedgym.FEATURES], np.float32)


@pytest.mark.parametrize(
    ("feature", "policy"), [("estimated_relevance", "Greedy"), ("rank_popular", "P")]
)
def test_one_weight_gives_the_matching_baseline(feature, policy):
    rewards, info = run_episode(
        make_unwrapped_env(ENV_ID, **SMALL), lambda obs: make_one_hot(feature)
    )
    assert_same_run(evaluate(policy, 1, **SMALL).iloc[0], rewards, info)


def test_observation_is_the_platform_block():
    weights_env, ranking_env = make_unwrapped_env(ENV_ID, **SMALL), make_unwrapped_env(**SMALL)
    summary, obs = weights_env.reset(seed=3)[0], ranking_env.reset(seed=3)[0]
    for _ in range(10):
        assert summary in weights_env.observation_space and np.array_equal(summary, obs["platform"])
        summary = weights_env.step(make_one_hot("exposure"))[0]
        obs = ranking_env.step(feedgym.feature(obs, "exposure"))[0]


@pytest.mark.parametrize(
    ("action", "message"),
    [(np.zeros(3), "shape"), (make_one_hot("age") * np.nan, "NaN"), ("x", "numbers")],
)
def test_invalid_action_does_not_change_the_state(action, message):
    env = make_unwrapped_env(ENV_ID, **SMALL)
    with pytest.raises(ResetNeeded):
        env.step(make_one_hot("age"))
    env.reset(seed=0)
    with pytest.raises(ValueError, match=message):
        env.step(action)
    env.step(make_one_hot("age"))
    assert env.simulation.round == 1


@pytest.mark.slow
def test_sb3_ppo_outperforms_the_paper_policies():
    settings = {"n_users": 200, "days": 7, **FAIR_REWARD}
    model = PPO("MlpPolicy", make_unwrapped_env(ENV_ID, **settings), seed=0).learn(2048)
    returns = evaluate([model, *PAPER_POLICIES], 2, **settings).groupby("policy")["mean_reward"]
    assert returns.mean().idxmax() == "PPO"


@pytest.mark.slow
def test_evaluate_of_a_sac_model_equals_a_step_loop():
    model = SAC("MlpPolicy", make_unwrapped_env(ENV_ID, **SMALL), buffer_size=200, seed=0).learn(
        120
    )
    rewards, info = run_episode(
        make_unwrapped_env(ENV_ID, **SMALL), lambda obs: model.predict(obs, deterministic=True)[0]
    )
    assert_same_run(evaluate(model, 1, **SMALL).iloc[0], rewards, info)
