"""RankerPolicy and its NumPy form."""

import itertools
import math
import pickle
import warnings

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from scipy.stats import chisquare
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from feedgym_baselines import evaluate
from feedgym_training import RankerPolicy
from feedgym_training.rankers.assignment import assign_slots, compute_discounts
from tests.support.scenarios import (
    DENSE,
    SMALL,
    assert_same_run,
    make_named_digraph,
    make_unwrapped_env,
    run_episode,
)

pytestmark = pytest.mark.torch

TINY_SETTINGS = DENSE | {"feed_size": 2, "pools": {"newest": 3}}


def make_random_weights_policy(env):
    torch.manual_seed(0)
    policy = RankerPolicy(env.observation_space, env.action_space, lambda _: 0.0, temperature=0.5)
    torch.nn.init.normal_(policy.scorer[-1].weight)
    policy.seen.fill_(True)
    return policy


def collect_observations(env, rounds):
    observations = [env.reset(seed=0)[0]]
    observations += [env.step(np.zeros(env.action_space.shape))[0] for _ in range(rounds)]
    return observations


def stack_observations(*observations):
    return {
        key: torch.as_tensor(np.stack([obs[key] for obs in observations]))
        for key in observations[0]
    }


def compute_feed_probability(logits, feed):
    odds, probability = dict(enumerate(np.exp(logits))), 1.0
    for column in feed:
        probability *= odds[column] / sum(odds.values())
        del odds[column]
    return probability


@pytest.mark.parametrize("feed_size", [2, 30])
def test_log_probabilities_are_plackett_luce_including_empty_rows(feed_size):
    env = make_unwrapped_env(**TINY_SETTINGS | {"feed_size": feed_size})
    policy, observations = make_random_weights_policy(env), collect_observations(env, 6)
    assert not observations[0]["mask"].any()
    actions, _, log_probabilities = policy(stack_observations(*observations))
    sampled = policy.as_ranker().stochastic()
    for obs, action, actual in zip(observations, actions.numpy(), log_probabilities, strict=True):
        expected = 0.0
        for logits, scores, valid in zip(sampled.logits(obs), action, obs["mask"], strict=True):
            assert len(set(scores[valid])) == valid.sum()
            feed = np.argsort(-scores[valid])[:feed_size]
            expected += math.log(compute_feed_probability(logits[valid], feed))
        assert action in env.action_space
        assert actual.item() == pytest.approx(expected, rel=1e-4)
        assert sampled.feed_log_probabilities(obs, action).sum() == pytest.approx(expected)
    recomputed = policy.evaluate_actions(stack_observations(*observations), actions.flatten(1))[1]
    assert torch.allclose(recomputed, log_probabilities)
    recomputed.sum().backward()
    assert all(weights.grad.isfinite().all() for weights in policy.scorer.parameters())


def test_feed_frequencies_match_their_probabilities():
    env = make_unwrapped_env(**TINY_SETTINGS)
    policy, obs = make_random_weights_policy(env), collect_observations(env, 4)[-1]
    obs["mask"][0, 4:] = False
    logits = policy.as_ranker().stochastic().logits(obs)[0, :4]
    samples = (
        policy(stack_observations(*[obs] * 1500))[0][:, 0].argsort(descending=True)[:, :2].tolist()
    )
    feeds = list(itertools.permutations(range(4), 2))
    expected = [1500 * compute_feed_probability(logits, feed) for feed in feeds]
    assert chisquare([samples.count(list(feed)) for feed in feeds], expected).pvalue > 0.001


@pytest.mark.parametrize("slot_count", [1, 4, 20])
def test_assign_slots_finds_the_optimal_assignment(slot_count):
    rng = np.random.default_rng(slot_count)
    outputs = rng.normal(size=(50, 12, 3)).astype(np.float32)
    outputs[..., 2] = 0.7 * outputs[..., 1]  # exact if all slot_count share one order
    mask = rng.random((50, 12)) < np.linspace(0, 1, 50)[:, None]
    scores = assign_slots(outputs, mask, compute_discounts(slot_count))
    for row, valid in enumerate(mask):
        values = compute_discounts(slot_count)[: valid.sum()] @ outputs[row, valid].T
        feed = np.argsort(-scores[row, valid])[: len(values)]
        best = values[linear_sum_assignment(values, maximize=True)].sum()
        assert values[np.arange(len(values)), feed].sum() == pytest.approx(best)
        assert np.isfinite(scores[row]).sum() == len(values)


@pytest.mark.parametrize("settings", [SMALL, {"topology": make_named_digraph(), "days": 2}])
def test_predict_matches_evaluate_in_another_scenario(settings):
    policy = make_random_weights_policy(make_unwrapped_env(**TINY_SETTINGS))
    rewards, info = run_episode(
        make_unwrapped_env(**settings), lambda obs: policy.predict(obs, deterministic=True)[0]
    )
    ranker = pickle.loads(pickle.dumps(policy.as_ranker()))
    assert_same_run(evaluate(ranker, 1, **settings).iloc[0], rewards, info)


def retrieve_newest(state):
    return [state.live[::-1]] * len(state.readers)


def test_ranker_reports_features_that_differ_from_training():
    custom = {"custom_pools": {"custom": retrieve_newest}, **DENSE}
    default_ranker = make_random_weights_policy(make_unwrapped_env(**DENSE)).as_ranker()
    with pytest.warns(UserWarning, match="not trained on the feature 'rank_custom'"):
        evaluate(default_ranker, 1, **custom)
    with pytest.raises(ValueError, match="rank_custom"):
        evaluate(make_random_weights_policy(make_unwrapped_env(**custom)).as_ranker(), 1, **DENSE)

    model = A2C(RankerPolicy, make_unwrapped_env(**DENSE), seed=0).learn(30)
    with warnings.catch_warnings(action="error"):
        evaluate(model, 1, **DENSE)
    with pytest.warns(UserWarning, match="not trained on the feature 'shared'"):
        evaluate(model, 1, **DENSE, share_probability=0.5)


@pytest.mark.slow
def test_results_are_invariant_to_custom_pool_order():
    pools = {"a": retrieve_newest, "b": lambda state: [state.live] * len(state.readers)}
    ranker = make_random_weights_policy(make_unwrapped_env(**DENSE, custom_pools=pools)).as_ranker()
    first = evaluate(ranker, 1, **DENSE, custom_pools=pools)
    assert first.equals(evaluate(ranker, 1, **DENSE, custom_pools=dict(reversed(pools.items()))))


@pytest.mark.slow
def test_default_ppo_outperforms_random_before_and_after_saving(tmp_path):
    settings = {"n_users": 60, "days": 7, "feed_size": 4}
    model = PPO(RankerPolicy, make_unwrapped_env(**settings), seed=0).learn(2048)
    model.save(tmp_path / "model")
    runs = evaluate([model, PPO.load(tmp_path / "model"), "Random"], 2, **settings)
    learned, loaded, random = runs["relevance"].to_numpy().reshape(3, 2)
    assert (learned == loaded).all() and (learned > random + 0.03).all()


def test_weights_environment_error_suggests_mlp_policy():
    with pytest.raises(ValueError, match="MlpPolicy"):
        PPO(RankerPolicy, make_unwrapped_env("FeedVisibilityWeights-v0", **SMALL))


@pytest.mark.parametrize("keys", [None, ["features"], ["platform"]])
def test_normalized_observations_are_rejected(keys):
    env = VecNormalize(DummyVecEnv([lambda: make_unwrapped_env(**DENSE)]), norm_obs_keys=keys)
    with pytest.raises(ValueError, match="norm_obs=False"):
        A2C(RankerPolicy, env, seed=0).learn(30)


def test_training_accepts_normalized_rewards_and_separate_widths():
    env = VecNormalize(DummyVecEnv([lambda: make_unwrapped_env(**DENSE)]), norm_obs=False)
    widths = {"net_arch": {"pi": [7], "vf": [5, 3]}}
    policy = A2C(RankerPolicy, env, policy_kwargs=widths, seed=0).learn(30).policy
    assert [layer.out_features for layer in policy.scorer[::2]] == [7, 3]
    assert [layer.out_features for layer in policy.critic[::2]] == [5, 3, 1]
    assert all(weights.isfinite().all() for weights in policy.parameters())


@pytest.mark.slow
def test_feature_selection_is_saved_with_the_model(tmp_path):
    features = ("weighted_exposure", "estimated_relevance", "exposure")
    A2C(RankerPolicy, make_unwrapped_env(**DENSE, features=features), seed=0).learn(30).save(
        tmp_path / "model"
    )
    ranker = A2C.load(tmp_path / "model").policy.as_ranker()
    assert set(ranker.trained_on) == set(features)
    runs = [evaluate(ranker, 1, **DENSE, features=order) for order in (features, features[::-1])]
    assert runs[0].equals(runs[1])
    with pytest.raises(ValueError, match="'exposure'"):
        A2C(RankerPolicy, make_unwrapped_env(**DENSE, features=features[:2])).learn(30)
