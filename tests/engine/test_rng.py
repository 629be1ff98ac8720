"""Random draws follow the documented distributions. Seeds are fixed; p-values exceed 0.001."""

import math
from itertools import permutations

import numpy as np
import pytest
from scipy import optimize, stats

from feedgym import Act
from feedgym_baselines import make_policy
from tests.support.scenarios import (
    get_pool_items,
    make_random_policy,
    make_unwrapped_env,
    run_episode,
)

ONLY_POSTS = {"post_probability": 1, "comment_probability": 0, "window": 2}
PROFILE = "23 21 20 20 18 17 17 18 20 20 21 22 24 27 30 32 32 32 32 31 30 29 27 25"


def assert_distribution(counts, probabilities=None):
    expected = None if probabilities is None else np.sum(counts) * np.array(probabilities)
    assert stats.chisquare(counts, expected).pvalue > 0.001


def list_active_users(**settings):
    """Every active user posts, so the items' creators are the active users, in order."""
    env = make_unwrapped_env(**ONLY_POSTS, **settings)
    action = env.action_space.sample()
    run_episode(env, lambda obs: action)
    return env.contents().groupby("round")["creator"].agg(tuple).tolist()


@pytest.fixture(scope="module")
def finished_env():
    env = make_unwrapped_env(days=15, record_impressions=True)
    run_episode(env, make_policy("Random"))
    return env


@pytest.mark.parametrize("n_users", [10, 1000])
def test_active_user_count_follows_the_hourly_profile(n_users):
    profile = np.array(PROFILE.split(), float)
    expected = [max(1, math.floor(n_users * 0.033 * p / profile.mean() + 0.5)) for p in profile]
    rounds = list_active_users(n_users=n_users, days=2)
    assert [len(users) for users in rounds] == [len(set(users)) for users in rounds] == expected * 2


def test_activity_weights_are_lognormal():
    rounds = list_active_users(days=100, activity=0.02, pools={"random": 1})
    sessions = np.bincount(np.concatenate(rounds), minlength=1000)
    overdispersion = (sessions.var() - sessions.mean()) / sessions.mean() ** 2
    assert math.sqrt(math.log1p(overdispersion)) == pytest.approx(0.4, abs=0.04)


def test_users_are_drawn_by_weight_without_replacement_and_in_random_order():
    rounds = list_active_users(
        n_users=5, activity=0.3, hourly_activity=[1, 2], days=200, activity_sigma=1
    )
    draws = [*permutations(range(5), 1), *permutations(range(5), 2)]
    counts = np.array([rounds.count(draw) for draw in draws])
    assert counts.sum() == len(rounds)

    def compute_chi_square(log_weights):
        p = np.exp(log_weights) / np.exp(log_weights).sum()
        pairs = [p[a] * p[b] * (1 / (1 - p[a]) + 1 / (1 - p[b])) / 2 for a, b in draws[5:]]
        expected = np.array([*p, *pairs]) * len(rounds) / 2
        return ((counts - expected) ** 2 / expected).sum()

    fit = optimize.minimize(compute_chi_square, np.zeros(5))  # the weights are hidden, so fit them
    assert np.ptp(fit.x) > 1
    assert stats.chi2(len(draws) - 2 - 4).sf(fit.fun) > 0.001


def test_action_types_and_examined_positions_match_their_probabilities(finished_env):
    log = finished_env.impressions().query("round > 5 and examined")
    posts = len(finished_env.contents().query("round > 5 and parent < 0"))
    outcomes = log["outcome"].value_counts()
    names = [act.name.lower() for act in (Act.COMMENT, Act.LIKE, Act.DISLIKE, Act.NOTHING)]
    assert_distribution([posts, *outcomes[names]], [0.3, 0.5, 0.2 / 3, 0.2 / 3, 0.2 / 3])
    assert_distribution(np.bincount(log["position"], minlength=11)[1:])
    assert len(log) == len(finished_env.impressions().query("round > 5")) / 10


def test_interests_and_topics_are_uniform_and_quality_is_normal(finished_env):
    users, contents = finished_env.users(), finished_env.contents()
    assert {len(set(interests)) for interests in users["interests"]} == {3}
    assert_distribution(np.bincount(np.concatenate(users["interests"]), minlength=10))
    posts = contents.query("parent < 0")
    interests = users["interests"][posts["creator"]]
    assert_distribution(
        np.bincount([i.index(t) for i, t in zip(interests, posts["topic"], strict=True)])
    )
    item_quality = contents["quality"] - users["quality"][contents["creator"]].to_numpy()
    for quality in (users["quality"], item_quality):
        assert stats.kstest(quality, stats.norm(0, 0.5).cdf).pvalue > 0.001


@pytest.mark.slow
@pytest.mark.parametrize("pool", ["random", "underexposed"])
def test_sampled_pools_are_uniform_and_differ_between_readers(pool):
    env = make_unwrapped_env(
        n_users=60, activity=0.5, window=4, underexposed_share=0.5, pools={pool: 3}
    )
    (obs, _), policy, rng = env.reset(seed=0), make_random_policy(), np.random.default_rng(0)
    quantiles, repeats = [], []
    for _ in range(50):
        obs = env.step(policy(obs))[0]
        live, creators = env.contents().query("live"), env.creators().set_index("creator")
        if pool == "underexposed":
            threshold = np.quantile(creators["impressions"], 0.5, method="inverted_cdf")
            live = live[creators["impressions"][live["creator"]].to_numpy() <= threshold]
        samples = [get_pool_items(env, obs, row, pool) for row in range(len(env.reader_ids))]
        for reader, sample in zip(env.reader_ids, samples, strict=True):
            eligible = live["content"].to_numpy()[live["creator"].to_numpy() != reader].tolist()
            if len(sample) == 3:  # jitter makes the discrete uniform index continuous
                indices = np.array([eligible.index(item) + rng.random() for item in sample])
                quantiles.append(indices / len(eligible))
        repeats.append(1 - len(set(map(tuple, samples))) / len(samples))
    assert len(quantiles) > 900
    assert stats.kstest(np.array(quantiles), "uniform", axis=0).pvalue.min() > 0.001
    assert np.mean(repeats) < 0.05
