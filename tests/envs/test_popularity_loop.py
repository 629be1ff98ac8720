"""PopularityLoop-v0, RichGetRicher, and the probabilities of sampled feeds."""

import copy
import itertools
import pickle
from fractions import Fraction

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from scipy.stats import chisquare

import feedgym
from feedgym_baselines import evaluate, make_policy
from feedgym_baselines.policies.runtime.observation_filter import get_eligible_mask

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def make_loop_env(**settings):
    env = gymnasium.make("PopularityLoop-v0", **settings).unwrapped
    env.reset()
    return env


def make_loop_obs(counts, k):
    return {"log_exposure": np.log(counts), "feed_size": np.array([k])}


def compute_item_probabilities(counts, alpha, epsilon):
    weights = (np.asarray(counts, float) + 1) ** alpha
    return (1 - epsilon) * weights / weights.sum() + epsilon / len(weights)


def compute_feed_probability(feed, counts, alpha=1.5, epsilon=0.1):
    probability, remaining = 1.0, dict(enumerate(counts))
    for item in feed:
        probability *= compute_item_probabilities(list(remaining.values()), alpha, epsilon)[
            list(remaining).index(item)
        ]
        del remaining[item]
    return probability


def make_scores(feed, n_items):
    scores = np.zeros(n_items)
    scores[list(feed)] = np.arange(len(feed), 0, -1)
    return scores


def run_ranking_env(rounds, policy, **settings):
    settings |= {"n_users": 60, "activity": 0.1, "days": 2}
    env = gymnasium.make("FeedVisibility-v0", **settings).unwrapped
    obs, _ = env.reset(seed=1)
    for _ in range(rounds):
        obs, *_ = env.step(policy(obs))
    return env, obs


def test_two_rounds_match_hand_computed_values():
    env = make_loop_env(n_items=4, feed_size=2, rounds=2)
    assert env.reset()[1] == {"gini": 0, "top10_share": 0.1, "long_tail": 1, "reward/gini": 0}
    env.step([0, 7, 7, 7])  # ties prefer the lower index
    assert env.last_feed.tolist() == [1, 2]
    obs, _, terminated, truncated, info = env.step([-np.inf, -3, -np.inf, -np.inf])
    assert env.exposure.tolist() == [1, 3, 2, 1]
    assert np.exp(obs["log_exposure"]) == pytest.approx([1, 3, 2, 1])
    assert (terminated, truncated) == (False, True)
    assert info["gini"] == pytest.approx(14 / (2 * 4 * 7))
    assert info["top10_share"] == pytest.approx(0.4 * 3 / 7)
    assert info["long_tail"] == 0.5
    with pytest.raises(ResetNeeded, match="has ended"):
        env.step(np.zeros(4))


def test_uniform_exposure_gives_an_exact_top10_share():
    env = make_loop_env()
    assert env.action_space.shape == (72,)
    assert env.reset()[1]["top10_share"] == 0.1
    for _ in range(72):
        info = env.step(-env.exposure)[-1]
    assert env.exposure.tolist() == [6] * 72
    assert (info["gini"], info["top10_share"], info["long_tail"]) == (0, 0.1, 0)


def test_mean_reward_equals_the_weighted_final_metrics():
    weights = {"gini": -1, "top10_share": 0.5, "long_tail": -2}
    env, policy = make_loop_env(rounds=40, reward=weights), make_policy("RichGetRicher")
    (obs, info), rewards = env.reset(), []
    for _ in range(40):
        obs, reward, _, _, info = env.step(policy(obs))
        assert obs in env.observation_space
        rewards.append(reward)
    assert np.mean(rewards) == pytest.approx(sum(w * info[name] for name, w in weights.items()))


@pytest.mark.torch
@pytest.mark.filterwarnings("error::UserWarning")
def test_env_checkers_pass():
    from stable_baselines3.common.env_checker import check_env as check_for_sb3

    check_env(make_loop_env(), skip_render_check=True)
    check_for_sb3(make_loop_env())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_item": 3}, "did you mean 'n_items'"),
        ({"n_items": 0}, "n_items"),
        ({"n_items": 10**9}, "n_items"),
        ({"n_items": 4}, "feed_size .5. exceeds n_items"),
        ({"feed_size": 1.5}, "feed_size"),
        ({"rounds": True}, "rounds"),
        ({"reward": {"content_gini": 1}}, "did you mean 'gini'"),
        ({"reward": {"gini": np.nan}}, "reward"),
        ({"reward": {}}, "reward"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(ValueError, match=message):
        make_loop_env(**settings)


@pytest.mark.parametrize(
    ("action", "message"),
    [([0, 1], "shape"), ([0, np.nan, 0], "item 1"), ([np.inf, 0, 0], "item 0"), ("a", "numbers")],
)
def test_invalid_action_does_not_change_the_state(action, message):
    env = make_loop_env(n_items=3, feed_size=1)
    with pytest.raises(ValueError, match=message):
        env.step(action)
    env.step([0, 0, 1])
    assert (env.round, env.exposure.tolist()) == (1, [1, 1, 2])


@pytest.mark.parametrize("invalid", [{"alpha": -1}, {"alpha": np.inf}, {"epsilon": 1.1}])
def test_invalid_policy_parameters_are_rejected(invalid):
    with pytest.raises(ValueError, match=next(iter(invalid))):
        make_policy("RichGetRicher", **invalid)


def test_copies_are_independent():
    env = make_loop_env(n_items=3, feed_size=1)
    env.step([1, 0, 0])
    for clone in (copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        clone.step([0, 1, 0])
        assert (clone.exposure.tolist(), env.exposure.tolist()) == ([2, 2, 1], [2, 1, 1])


@pytest.mark.slow
@pytest.mark.parametrize(("k", "alpha", "epsilon"), [(1, 1.5, 0.1), (1, 0.7, 0), (3, 1.5, 0.5)])
def test_sampled_feeds_match_the_expected_distribution(k, alpha, epsilon):
    counts, sample_count = [1, 2, 3, 5, 12], 5000
    policy = make_policy("RichGetRicher", alpha=alpha, epsilon=epsilon)
    samples = [
        tuple(np.argsort(-policy(make_loop_obs(counts, k)))[:k].tolist())
        for _ in range(sample_count)
    ]
    feeds = list(itertools.permutations(range(5), k))
    expected = [
        sample_count * compute_feed_probability(feed, counts, alpha, epsilon) for feed in feeds
    ]
    assert chisquare([samples.count(feed) for feed in feeds], expected).pvalue > 0.01


def test_loop_probabilities_match_enumeration_in_a_batch():
    counts, feeds = [1, 4, 2, 9], list(itertools.permutations(range(4), 3))
    policy = make_policy("RichGetRicher")
    batch = {key: np.stack([block] * len(feeds)) for key, block in make_loop_obs(counts, 3).items()}
    actions = np.array([make_scores(feed, 4) for feed in feeds])
    probabilities = np.exp(policy.feed_log_probabilities(batch, actions))
    assert probabilities == pytest.approx([compute_feed_probability(f, counts) for f in feeds])
    assert policy.predict(batch)[0].shape == actions.shape


@pytest.mark.slow
@pytest.mark.parametrize("name", ["RichGetRicher", "Greedy"])
def test_platform_probabilities_match_enumeration(name):
    policy = make_policy(name, **({"strength": 0.5} if name == "Greedy" else {}))
    env, obs = run_ranking_env(20, policy, feed_size=2)
    items = env.candidate_ids[0][obs["mask"][0]]
    counts, parameters = env.contents()["impressions"].to_numpy()[items], (1.5, 0.1)
    if name == "Greedy":  # relevance², in the formula's terms
        relevance = feedgym.feature(obs, "estimated_relevance")[0, : len(items)].astype(float)
        counts, parameters = relevance - 1, (2, 0)
    assert len(set(counts)) > 2
    action = policy(obs)
    for feed in itertools.permutations(range(len(items)), 2):
        action[0] = make_scores(feed, action.shape[1])
        probabilities = np.exp(policy.feed_log_probabilities(obs, action))
        assert probabilities[0] == pytest.approx(
            compute_feed_probability(feed, counts, *parameters), rel=1e-5
        )
    assert (probabilities[~obs["mask"].any(axis=1)] == 1).all()


def test_infeasible_feed_has_zero_probability():
    policy = make_policy("RichGetRicher")
    policy.pools = ("newest",)
    _, obs = run_ranking_env(20, policy, feed_size=2)
    eligible = get_eligible_mask(policy, obs)[0]
    inside, outside = np.flatnonzero(eligible), np.flatnonzero(obs["mask"][0] & ~eligible)
    for feed, possible in ((inside, True), (inside[:1], False), ([inside[0], outside[0]], False)):
        action = feedgym.action_from_rankings(obs, [feed, *[[]] * (len(obs["mask"]) - 1)])
        assert np.isfinite(policy.feed_log_probabilities(obs, action)[0]) == possible


def test_large_powers_match_exact_fractions():
    counts = [10**6, 10**6 - 1000, 5]
    policy = make_policy("RichGetRicher", alpha=500, epsilon=0)
    exact = Fraction((counts[1] + 1) ** 500, sum((count + 1) ** 500 for count in counts))
    log_probability = policy.feed_log_probabilities(make_loop_obs(counts, 1), np.array([0, 1, 0]))
    assert np.exp(log_probability) == pytest.approx(float(exact))


def test_maximum_alpha_fills_the_feed_and_breaks_ties_randomly():
    policy = make_policy("RichGetRicher", alpha=1e308, epsilon=0)
    obs = make_loop_obs([3, 10**15, 3, 1], 2)
    assert {tuple(np.argsort(-policy(obs))[:2].tolist()) for _ in range(40)} == {(1, 0), (1, 2)}


@pytest.mark.slow
def test_concentration_rises_with_alpha_and_falls_with_epsilon():
    def compute_final_gini(alpha, epsilon):
        env, policy = make_loop_env(), make_policy("RichGetRicher", alpha=alpha, epsilon=epsilon)
        obs, info = env.reset()
        for _ in range(1000):
            obs, *_, info = env.step(policy(obs))
        return info["gini"]

    # Uniform sampling gives a Gini of about sqrt(variance / π) / mean, which is 0.064.
    assert compute_final_gini(0, 0.1) < 0.09
    assert (
        compute_final_gini(0, 0.1)
        < compute_final_gini(1, 0.1)
        < compute_final_gini(1.5, 0.1)
        < compute_final_gini(4, 0.1)
    )
    assert (
        compute_final_gini(2, 0)
        > compute_final_gini(2, 0.25)
        > compute_final_gini(2, 0.5)
        > compute_final_gini(2, 1)
    )
    assert compute_final_gini(2, 1) < 0.09


def test_alpha_raises_concentration_in_the_ranking_env():
    runs = evaluate(["RichGetRicher(alpha=0)", "RichGetRicher(alpha=3)"], 1, days=2)
    assert runs["content_gini"][1] > runs["content_gini"][0] + 0.1
