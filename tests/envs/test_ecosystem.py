"""Compatibility of every registered environment with Gymnasium and Stable-Baselines3."""

import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from stable_baselines3 import PPO
from stable_baselines3.common import env_checker
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import SubprocVecEnv

import feedgym
from feedgym_baselines import evaluate, make_policy
from tests.support.scenarios import (
    DENSE,
    SCENARIOS,
    assert_same_run,
    make_unwrapped_env,
    run_episode,
)

pytestmark = pytest.mark.torch

ENV_IDS = [
    id_ for id_, spec in gymnasium.registry.items() if str(spec.entry_point).startswith("feedgym")
]
SHORT_SETTINGS = DENSE | {"days": 1}


def get_short_settings(env_id):
    return SHORT_SETTINGS if env_id.startswith("FeedVisibility") else {"rounds": 10}


def test_environment_ids_are_registered():
    assert set(ENV_IDS) >= {"FeedVisibility-v0", "FeedVisibilityWeights-v0", "PopularityLoop-v0"}


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("env_id", ENV_IDS)
def test_gymnasium_checker_passes_without_warnings(env_id):
    check_env(make_unwrapped_env(env_id))
    run_episode(
        env := gymnasium.make(env_id, **get_short_settings(env_id)),
        lambda obs: env.action_space.sample(),
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_gymnasium_checker_passes_with_all_mechanisms_enabled():
    hooks = {"custom_pools": {"mine": lambda s: s.live}, "custom_terms": {"t": lambda s: s.round}}
    reward = dict.fromkeys([*feedgym.TERMS, "t"], 1)
    check_env(
        make_unwrapped_env(**SCENARIOS["realistic"], **hooks, reward=reward), skip_render_check=True
    )


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_sb3_checker_passes(env_id):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it treats any 3-dimensional block as an image
        env_checker.check_env(gymnasium.make(env_id, **get_short_settings(env_id)))


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("env_id", ENV_IDS)
def test_make_vec_equals_single_environments(env_id, mode):
    single = make_unwrapped_env(env_id, **get_short_settings(env_id))
    single.reset(seed=6)
    length = single.spec.max_episode_steps
    envs = gymnasium.make_vec(env_id, 2, vectorization_mode=mode, **get_short_settings(env_id))
    try:
        envs.reset(seed=5)
        envs.action_space.seed(0)
        for t in range(15):
            actions = envs.action_space.sample()
            obs, rewards, _, truncated, infos = envs.step(actions)
            if t % (length + 1) == length:  # the step after truncation is an autoreset
                expected, info = single.reset()
            else:
                expected, reward, _, is_truncated, info = single.step(actions[1])
                assert (rewards[1], truncated[1]) == (reward, is_truncated)
            second_obs = list(gymnasium.vector.utils.iterate(envs.observation_space, obs))[1]
            assert data_equivalence(second_obs, expected, exact=True)
            assert {name: infos[name][1] for name in info} == info
    finally:
        envs.close()


@pytest.mark.slow
def test_evaluate_policy_on_a_baseline_in_subprocesses():
    envs = make_vec_env(
        "feedgym:FeedVisibility-v0", 2, 3, env_kwargs=DENSE, vec_env_cls=SubprocVecEnv
    )
    try:
        returns, lengths = evaluate_policy(make_policy("LR"), envs, 2, return_episode_rewards=True)
    finally:
        envs.close()
    assert lengths == [30, 30]
    expected = 30 * evaluate("LR", [3, 4], **DENSE)["relevance"]
    assert returns == pytest.approx(expected.tolist(), abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "policy"),
    [("FeedVisibility-v0", "MultiInputPolicy"), ("FeedVisibilityWeights-v0", "MlpPolicy")],
)
def test_sb3_ppo_trains_and_evaluate_equals_a_step_loop(env_id, policy):
    env = gymnasium.make(env_id, **SHORT_SETTINGS)
    model = PPO(policy, env, n_steps=32, batch_size=16, n_epochs=2, seed=0, device="cpu")
    before = model.policy.parameters_to_vector()
    after = model.learn(64).policy.parameters_to_vector()
    assert np.isfinite(after).all() and (after != before).any()
    run = evaluate(model, [8], **SHORT_SETTINGS).iloc[0]
    assert_same_run(
        run, *run_episode(env, lambda obs: model.predict(obs, deterministic=True)[0], seed=8)
    )


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_unknown_keyword_raises_the_type_error_that_torchrl_probes_for(env_id):
    with pytest.raises(TypeError, match="unexpected keyword argument 'frameskip'"):
        gymnasium.make(env_id, frameskip=1)
    with pytest.raises(ValueError, match="unknown setting 'feed_sise'; did you mean 'feed_size'"):
        gymnasium.make(env_id, feed_sise=3, frameskip=1)


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ENV_IDS)
def test_flattened_action_equals_the_original(env_id):
    original, flattened = (
        make_unwrapped_env(env_id, **get_short_settings(env_id)),
        make_unwrapped_env(env_id, **get_short_settings(env_id)),
    )
    original.reset(seed=0), flattened.reset(seed=0), original.action_space.seed(0)
    for _ in range(original.spec.max_episode_steps):
        action = original.action_space.sample()
        result = flattened.step(gymnasium.spaces.flatten(original.action_space, action))
        assert data_equivalence(result, original.step(action), exact=True)


def test_flat_action_of_another_size_names_both_shapes():
    env = make_unwrapped_env(**SHORT_SETTINGS)
    env.reset(seed=0)
    row_count, column_count = env.action_space.shape
    expected = rf"\({row_count}, {column_count}\), or \({row_count * column_count},\) if flattened"
    with pytest.raises(ValueError, match=expected):
        env.step(np.zeros(column_count))
