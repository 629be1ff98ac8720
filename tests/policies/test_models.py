"""A trained model is run with the wrappers and settings of its training, or is rejected."""

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from feedgym_baselines import evaluate, make_policy
from tests.support.scenarios import DENSE, run_episode

pytestmark = pytest.mark.torch

WEIGHTS, DAILY, FULL = "FeedVisibilityWeights-v0", "FeedVisibilityDaily-v0", "FeedVisibility-v0"


def make_vec_env(env_id, wrap=lambda env: env, **settings):
    return DummyVecEnv([lambda: wrap(gymnasium.make(env_id, **DENSE, **settings))])


def train_model(envs, algorithm=PPO, network="MlpPolicy", **options):
    """Train briefly and scale the weights, so that actions are sensitive to every input."""
    model = algorithm(network, envs, n_steps=16, batch_size=16, n_epochs=1, seed=0, **options)
    model.learn(16).policy.action_net.weight.data *= 100
    return model


def evaluate_with_sb3(model, envs):
    envs.training = envs.norm_reward = False
    if isinstance(wrapper := envs.unwrapped.envs[0], wrappers.NormalizeObservation):
        wrapper.update_running_mean = False
    envs.seed(8)
    returns, lengths = evaluate_policy(model, envs, 1, return_episode_rewards=True, warn=False)
    return pytest.approx(returns[0] / lengths[0], abs=1e-6)


def rescale_actions(env):
    return wrappers.RescaleAction(env, np.float32(0), np.float32(3))


@pytest.mark.slow
@pytest.mark.parametrize(
    "make_envs",
    [
        lambda: VecNormalize(make_vec_env(WEIGHTS)),
        lambda: make_vec_env(WEIGHTS, rescale_actions),
        lambda: make_vec_env(
            WEIGHTS, lambda env: wrappers.NormalizeObservation(rescale_actions(env))
        ),
        lambda: make_vec_env(WEIGHTS, features=("age", "followed", "rank_popular")),
        lambda: make_vec_env(FULL, wrappers.FlattenObservation),
        lambda: VecNormalize(make_vec_env(DAILY)),
    ],
)
def test_wrappers_and_columns_are_those_of_training(make_envs):
    model = train_model(envs := make_envs())
    assert evaluate(model, [7, 8], **DENSE)["mean_reward"][1] == evaluate_with_sb3(model, envs)


@pytest.mark.slow
def test_a_normalised_full_view_equals_sb3_evaluation():
    model = train_model(envs := VecNormalize(make_vec_env(FULL)), network="MultiInputPolicy")
    assert evaluate(model, [8], **DENSE)["mean_reward"][0] == evaluate_with_sb3(model, envs)
    with pytest.raises(ValueError, match="settings of its training"):
        evaluate(model, 1, **DENSE, pools={"newest": 9})


@pytest.mark.slow
def test_a_recurrent_model_keeps_its_state_within_an_episode():
    small = {"policy_kwargs": {"lstm_hidden_size": 8}}
    model = train_model(envs := make_vec_env(WEIGHTS), RecurrentPPO, "MlpLstmPolicy", **small)
    stateless = evaluate(
        lambda obs: obs["features"] @ model.predict(obs["platform"], deterministic=True)[0],
        [8],
        **DENSE,
    )
    actual = evaluate(model, [7, 8], **DENSE)["mean_reward"][1]
    assert actual == evaluate_with_sb3(model, envs) != stateless["mean_reward"][0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make_envs", "cause"),
    [
        (lambda: VecNormalize(make_vec_env(WEIGHTS)), "normalised observations"),
        (lambda: make_vec_env(WEIGHTS, rescale_actions), "no view"),
        (lambda: make_vec_env(WEIGHTS), None),
        (lambda: make_vec_env(DAILY), None),
    ],
)
def test_a_model_loaded_without_its_env_is_rejected_if_wrapped(tmp_path, make_envs, cause):
    (model := train_model(envs := make_envs())).save(tmp_path / "model.zip")
    expected = evaluate(model, 1, **DENSE)
    assert evaluate(PPO.load(tmp_path / "model.zip", envs), 1, **DENSE).equals(expected)
    if cause:
        with pytest.raises(ValueError, match=cause):
            evaluate(PPO.load(tmp_path / "model.zip"), 1, **DENSE)
    else:
        assert evaluate(PPO.load(tmp_path / "model.zip"), 1, **DENSE).equals(expected)


@pytest.mark.parametrize(
    ("make_envs", "cause"),
    [
        (lambda: VecFrameStack(make_vec_env(WEIGHTS), 2), "VecFrameStack"),
        (lambda: make_vec_env(WEIGHTS, wrappers.TimeAwareObservation), "TimeAwareObservation"),
        (lambda: gymnasium.make("Pendulum-v1"), "no view"),
    ],
)
def test_unsupported_wrappers_and_spaces_are_rejected(make_envs, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate(PPO("MlpPolicy", make_envs()), 1, **DENSE)


@pytest.mark.parametrize("keys", [None, ["features"]])
@pytest.mark.parametrize("name", ["Greedy", "FP"])
def test_a_baseline_rejects_normalised_observations(name, keys):
    with pytest.raises(ValueError, match="rescaled"):
        evaluate_policy(
            make_policy(name), VecNormalize(make_vec_env(FULL), norm_obs_keys=keys), 1, warn=False
        )


def flatten_action_space(env):
    wrapper = gymnasium.Wrapper(env)
    wrapper.action_space = gymnasium.spaces.flatten_space(env.action_space)
    return wrapper


@pytest.mark.slow
def test_model_trained_on_flattened_actions():
    model = train_model(
        envs := make_vec_env(FULL, flatten_action_space), network="MultiInputPolicy"
    )
    assert evaluate(model, [8], **DENSE)["mean_reward"][0] == evaluate_with_sb3(model, envs)


class BatchModel:
    """The interface of a d3rlpy algorithm: a batch of observations in, a batch of actions out."""

    def __init__(self, observation_shape, action_size):
        self.observation_shape, self.action_size = observation_shape, action_size

    def predict(self, x):
        assert x.ndim == 2
        weights = np.random.default_rng(0).normal(size=(x.shape[1], self.action_size))
        return np.tanh(x @ weights)


class DiscreteModel(BatchModel):
    def predict(self, x):
        return super().predict(x).argmax(axis=1)


class SequenceModel(BatchModel):
    def predict(self, inpt):
        return inpt.observations


class UndeclaredModel:
    def predict(self, x):
        return x


class StatelessModel:
    def predict(self, obs, deterministic=False):
        return obs["features"][..., 0]


@pytest.mark.parametrize("env_id", [DAILY, WEIGHTS])
def test_batch_predict_equals_a_step_loop(env_id):
    env = gymnasium.make(env_id, **DENSE)
    model = BatchModel(env.observation_space.shape, env.action_space.shape[0])
    rewards, _ = run_episode(env, lambda obs: model.predict(obs[None])[0], seed=8)
    assert evaluate(model, [8], **DENSE)["mean_reward"][0] == pytest.approx(np.mean(rewards))


def test_predict_may_return_the_action_without_a_state():
    rewards, _ = run_episode(gymnasium.make(FULL, **DENSE), StatelessModel().predict, seed=8)
    run = evaluate(StatelessModel(), [8], **DENSE)
    assert run["mean_reward"][0] == pytest.approx(np.mean(rewards))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (UndeclaredModel(), r"UndeclaredModel.predict\(x\) is neither .* Pass a function"),
        (BatchModel(None, None), "fit it first"),
        (BatchModel((500,), 8), r"observation_shape=\(500,\).* Pass a function"),
        (DiscreteModel((8,), 8), r"returned shape \(1,\), and a continuous-action model"),
        (SequenceModel((8,), 8), "does not map a batch of observations to actions"),
        (PPO, "PPO is a class"),
    ],
)
def test_unsupported_predict_names_the_cause(model, message):
    with pytest.raises(ValueError, match=message):
        evaluate(model, 1, **DENSE)
