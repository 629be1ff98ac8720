"""Threaded vector environments, compared with the sequential ones of Gymnasium and SB3."""

import copy

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import RecordEpisodeStatistics, TimeAwareObservation, TransformReward
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from feedgym.vector import make_vec
from feedgym_training.vec_env import ThreadedVecEnv

pytestmark = pytest.mark.torch

SMALL = {"n_users": 60, "activity": 0.2, "days": 1, "preset": "realistic"}
CASES = [
    ("FeedVisibility-v0", SMALL),
    ("FeedVisibilityWeights-v0", SMALL),
    ("PopularityLoop-v0", {"rounds": 24}),
]


def drop_elapsed_time(info):
    info.get("final_info", info).get("episode", {}).pop("t", None)
    return info


@pytest.mark.slow
@pytest.mark.parametrize(("env_id", "settings"), CASES)
@pytest.mark.parametrize(("threads", "mode"), list(zip([1, 2, 9], AutoresetMode, strict=True)))
def test_results_equal_sync_vector_env_across_resets(env_id, settings, threads, mode):
    wrappers = [lambda env: TransformReward(env, lambda r: 2 * r), RecordEpisodeStatistics]
    settings = {**settings, "vector_kwargs": {"autoreset_mode": mode}}
    sequential = gymnasium.make_vec(env_id, 5, "sync", wrappers=wrappers, **settings)
    threaded = make_vec(env_id, 5, wrappers, threads, **settings)
    assert data_equivalence(threaded.reset(seed=3), sequential.reset(seed=3), exact=True)
    sequential.action_space.seed(0)
    steps, truncation_count = [], 0
    for step in range(60):
        reset_mask = (np.arange(5) == 1) & (step == 10)
        if steps and mode == AutoresetMode.DISABLED:
            reset_mask |= steps[-1][1][3]
        if reset_mask.any():
            resets = [
                envs.reset(options={"reset_mask": reset_mask}) for envs in (threaded, sequential)
            ]
            assert data_equivalence(*resets, exact=True)
        actions = sequential.action_space.sample()
        steps.append((threaded.step(actions), sequential.step(actions)))
    for actual, expected in steps:  # compared afterwards, to detect reused buffers
        drop_elapsed_time(actual[4]), drop_elapsed_time(expected[4])
        finals = [list(result[4].pop("final_obs", [])) for result in (actual, expected)]
        np.testing.assert_equal(*finals)
        assert data_equivalence(actual, expected, exact=True)
        truncation_count += expected[3].sum()
    assert truncation_count == 10
    assert threaded.spec == sequential.spec
    threaded.close()


def test_deep_copy_continues_identically():
    envs = make_vec("FeedVisibilityWeights-v0", 3, **SMALL)
    envs.reset(seed=0), envs.action_space.seed(0)
    for _ in range(24):
        envs.step(envs.action_space.sample())
    clone, actions = copy.deepcopy(envs), envs.action_space.sample()
    expected = [envs.step(actions) for _ in range(3)]
    envs.close()
    assert data_equivalence([clone.step(actions) for _ in range(3)], expected, exact=True)


@pytest.mark.parametrize(
    ("env_id", "settings"), [*CASES, ("FeedVisibilityDaily-v0", SMALL | {"days": 3})]
)
def test_time_aware_observations_reach_one_at_the_end(env_id, settings):
    env = TimeAwareObservation(gymnasium.make(env_id, **settings), False, normalize_time=True)
    env.reset(seed=0)
    truncated = False
    while not truncated:
        obs, _, _, truncated, _ = env.step(env.action_space.sample())
    assert obs["time"] == 1
    flat = TimeAwareObservation(gymnasium.make(env_id, **settings))
    assert flat.reset(seed=0)[0] in flat.observation_space


@pytest.mark.slow
@pytest.mark.parametrize(("env_id", "settings"), CASES)
def test_results_equal_dummy_vec_env_across_autoresets(env_id, settings):
    sequential, threaded = (
        make_vec_env(env_id, 3, seed=4, env_kwargs=settings, vec_env_cls=vec_env_class)
        for vec_env_class in (None, ThreadedVecEnv)
    )
    sequential.reset(), threaded.reset()
    sequential.action_space.seed(0)
    for _ in range(50):
        actions = np.stack([sequential.action_space.sample() for _ in range(3)])
        (obs, *actual, infos), (expected_obs, *expected, expected_infos) = (
            threaded.step(actions),
            sequential.step(actions),
        )
        np.testing.assert_equal(obs, dict(expected_obs) if isinstance(obs, dict) else expected_obs)
        assert data_equivalence(actual, expected, exact=True)
        np.testing.assert_equal(
            list(map(drop_elapsed_time, infos)), list(map(drop_elapsed_time, expected_infos))
        )
    threaded.close()


def test_ppo_weights_are_identical_with_threads():
    weights = []
    for vec_env_class in (None, ThreadedVecEnv):
        envs = make_vec_env(
            "FeedVisibilityWeights-v0", 2, env_kwargs=SMALL, vec_env_cls=vec_env_class
        )
        model = PPO("MlpPolicy", envs, n_steps=32, n_epochs=1, seed=0).learn(128)
        weights.append(model.policy.parameters_to_vector())
    np.testing.assert_array_equal(*weights)


def test_exception_in_a_worker_thread_propagates_to_the_caller():
    envs = make_vec("FeedVisibilityWeights-v0", 2, **SMALL)
    envs.reset(seed=0)
    actions = np.zeros(envs.action_space.shape)
    actions[1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        envs.step(actions)
    with pytest.raises(ValueError, match="1 actions for 2"):
        envs.step(actions[:1])
    assert envs.step(np.zeros_like(actions))[1].shape == (2,)


@pytest.mark.parametrize("invalid", [{"threads": 0}, {"num_envs": 0}, {"vector_reward": True}])
def test_error_names_the_invalid_argument(invalid):
    with pytest.raises(ValueError, match=next(iter(invalid))):
        make_vec("FeedVisibility-v0", **invalid)
