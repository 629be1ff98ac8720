"""A model that lacks the normalization statistics of its training is rejected, and no other."""

import io

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import NormalizeObservation
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from feedgym.envs import daily
from feedgym.utils import limits
from feedgym_baselines.policies.adapters.conversion import as_policy
from tests.support.scenarios import DENSE

pytestmark = pytest.mark.torch

WEIGHTS, DAILY, FULL = "FeedVisibilityWeights-v0", "FeedVisibilityDaily-v0", "FeedVisibility-v0"
CHECKPOINT_COUNT = 15


def make_envs(env_id=DAILY, wrap=lambda env: env):
    return DummyVecEnv([lambda: wrap(gymnasium.make(env_id, **DENSE | {"days": 5}))])


def make_model(algorithm, envs):
    options = {"n_steps": 8, "batch_size": 8, "n_epochs": 1}
    if algorithm is SAC:
        options = {"buffer_size": 32}
    is_dict = isinstance(envs.observation_space, gymnasium.spaces.Dict)
    network = "MultiInputPolicy" if is_dict else "MlpPolicy"
    return algorithm(network, envs, policy_kwargs={"net_arch": []}, seed=0, **options)


def reload_model(model, envs=None):
    model.save(archive := io.BytesIO())
    return type(model).load(archive, envs)


class CheckpointValidator(BaseCallback):
    """Loads a checkpoint without its environment after each step, and keeps any error."""

    def __init__(self):
        super().__init__()
        self.errors = []

    def _on_step(self):
        try:
            as_policy(reload_model(self.model))
        except ValueError as error:
            self.errors.append(str(error))
        return self.n_calls < CHECKPOINT_COUNT


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "env_id", "options", "expected_count"),
    [
        (PPO, DAILY, {}, CHECKPOINT_COUNT),
        (PPO, DAILY, {"norm_obs": False}, 0),
        (PPO, DAILY, None, 0),
        (SAC, DAILY, {}, CHECKPOINT_COUNT),
        (SAC, DAILY, None, 0),
        (PPO, WEIGHTS, {"clip_obs": 1.0}, CHECKPOINT_COUNT),
        (PPO, WEIGHTS, {"norm_obs": False}, 0),
    ],
)
def test_checkpoint_is_rejected_only_if_normalized(algorithm, env_id, options, expected_count):
    envs = make_envs(env_id) if options is None else VecNormalize(make_envs(env_id), **options)
    make_model(algorithm, envs).learn(100, validator := CheckpointValidator())
    assert len(validator.errors) == expected_count
    assert all("trained on normalised observations" in error for error in validator.errors)


@pytest.mark.slow
@pytest.mark.parametrize("key", ["features", "mask", "platform", "readers", "retrieval"])
def test_full_view_with_one_normalized_block_is_rejected(key):
    model = make_model(PPO, VecNormalize(make_envs(FULL), norm_obs_keys=[key])).learn(8)
    model.env = None  # as after `load`, which is slow for this view
    with pytest.raises(ValueError, match="trained on normalised observations"):
        as_policy(model)


@pytest.mark.slow
def test_full_view_with_normalized_rewards_is_accepted():
    model = make_model(PPO, VecNormalize(make_envs(FULL), norm_obs=False)).learn(8)
    assert as_policy(reload_model(model)).name == "PPO"


def test_summary_of_every_possible_day_is_valid():
    days = np.arange(limits.MAX_ROUNDS + 1)
    shares = np.random.default_rng(0).random((len(days), 2))
    shares[:, 0] = days / (days + 30)
    assert daily.is_valid_daily_summary(2 * shares.astype(np.float32) - 1)


def test_normalize_observation_checkpoint_needs_its_statistics():
    model = make_model(PPO, envs := make_envs(wrap=NormalizeObservation)).learn(8)
    with pytest.raises(ValueError, match="wrappers such as NormalizeObservation"):
        as_policy(reload_model(model))
    with pytest.raises(ValueError, match="obs_rms is empty"):
        as_policy(reload_model(model, make_envs(wrap=NormalizeObservation)))
    assert as_policy(reload_model(model, envs)).name == "PPO"


def test_checkpoint_loaded_with_another_environment():
    model = make_model(PPO, VecNormalize(make_envs())).learn(8)
    with pytest.raises(ValueError, match="trained under VecNormalize, and its env has none"):
        as_policy(reload_model(model, make_envs()))
    with pytest.raises(ValueError, match="obs_rms is empty"):
        as_policy(reload_model(model, VecNormalize(make_envs())))


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_unnormalized_checkpoint_loads_with_a_new_environment(algorithm):
    for wrap in (lambda envs: envs, lambda envs: VecNormalize(envs, norm_obs=False)):
        model = make_model(algorithm, wrap(make_envs())).learn(8)
        assert as_policy(reload_model(model, wrap(make_envs()))).name == algorithm.__name__
