"""Platform rankers against reference implementations of their formulas, and online learners."""

import math
from collections import Counter
from functools import partial

import numpy as np
import pytest
from scipy.optimize import minimize

from feedgym import feature
from feedgym.api.simulation import ENGAGEMENTS
from feedgym_baselines import Switch, evaluate, make_env, make_policy
from feedgym_baselines.policies.builtin import max_min
from feedgym_baselines.policies.builtin.platforms import _select_top_items
from tests.support.scenarios import get_feeds, get_pool_items

HIGH_ACTIVITY = {
    "n_users": 30,
    "activity": 0.6,
    "days": 2,
    "rounds_per_day": 12,
    "window": 8,
    "feed_size": 4,
    "attachments": 3,
    "preset": "realistic",
    "several_reactions": True,
    "comments_are_items": False,
    "relevance_bias": 0.0,
    "dislike_rate": 0.4,
}
MEDIUM = {"n_users": 100, "activity": 0.3, "days": 10, "attachments": 3, "preset": "realistic"}
MEDIUM |= {"several_reactions": True, "comments_are_items": False}


def score_hacker_news(likes, dislikes, shares, hours):
    return likes**0.8 / (hours + 2) ** 1.8


def score_reddit(likes, dislikes, shares, hours):
    s = likes - dislikes
    return round(np.sign(s) * math.log10(max(abs(s), 1)) - hours * 3600 / 45_000, 9)


def score_mastodon(likes, dislikes, shares, hours, half_life=2):
    score = (likes + shares - 1) ** 2 * 0.5 ** (hours / half_life)
    return score if likes + shares >= 5 and score >= 0.3 else None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("HackerNews", score_hacker_news),
        ("Reddit", score_reddit),
        pytest.param("Mastodon", score_mastodon, id="Mastodon 4.1"),
        pytest.param(
            "Mastodon(half_life=1)", partial(score_mastodon, half_life=1), id="Mastodon 4.2"
        ),
    ],
)
def test_front_pages_follow_their_formulas(name, formula):
    env, ranked_slots = make_env(name, **HIGH_ACTIVITY | {"days": 6}), 0
    obs = env.reset(seed=3)[0]
    for _ in range(env.settings.rounds):
        state, expected = env.simulation.get_public_state(), []
        counts = np.stack([state.likes, state.dislikes, state.shares], axis=1).tolist()
        scores = {i: formula(*counts[i], 2 * (state.round - state.created[i])) for i in state.live}
        page = sorted((i for i in scores if scores[i] is not None), key=lambda i: (-scores[i], -i))
        for row, reader in enumerate(state.readers):
            feed = [item for item in page if state.author[item] != reader]
            ranked_slots += len(feed[:4])
            for pool in env.policy.pools or ():
                feed += get_pool_items(env, obs, row, pool)
            expected.append(list(dict.fromkeys(feed))[:4])
        obs = env.step(env.policy(obs))[0]
        assert get_feeds(env) == expected
    assert ranked_slots > 100


@pytest.mark.slow
def test_a_front_page_has_enough_items_for_its_dominant_creator():
    creators = np.array([1, 2, 3, *[0] * 30])
    assert _select_top_items(np.arange(33.0), creators, 3).tolist() == list(range(32, -1, -1))


def compute_twitter_scores(candidates, weights):
    """The published scorers in order, for (probabilities, followed, creator) of each candidate."""
    negative_total = abs(sum(weight for weight in weights if weight < 0))
    total = sum(weight for weight in weights if weight > 0) + negative_total
    scores = []
    for probabilities, followed, _ in candidates:
        score = sum(p * weight for p, weight in zip(probabilities, weights, strict=True))
        if total == 0:
            score = max(score, 0.0)
        elif score < 0:
            score = (score + negative_total) / total * 0.001
        else:
            score += 0.001
        scores.append(score if followed else 0.75 * score)
    creator_counts = Counter()
    for index in sorted(range(len(scores)), key=lambda index: -scores[index]):
        creator = candidates[index][2]
        scores[index] *= (1 - 0.25) * 0.5 ** creator_counts[creator] + 0.25
        creator_counts[creator] += 1
    return scores


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parameters", "dislike_rate", "min_negative_slots"),
    [
        ({}, 0.02, 0),
        ({}, 0.4, 100),
        ({"like": -3, "comment": 2, "dislike": -1}, 0.1, 100),
        ({"like": 0, "share": 0, "comment": 0, "dislike": 0}, 0.1, 0),
    ],
)
def test_twitter_follows_its_formula(parameters, dislike_rate, min_negative_slots):
    weights = {"like": 0.5, "share": 1, "comment": 13.5, "dislike": -74} | parameters
    env = make_env(
        make_policy("Twitter", **parameters), **HIGH_ACTIVITY | {"dislike_rate": dislike_rate}
    )
    obs, repeat_count, negative_slots = env.reset(seed=3)[0], 0, 0
    for _ in range(env.settings.rounds):
        probabilities = np.stack([feature(obs, f"estimated_{name}") for name in weights], axis=-1)
        columns = probabilities, feature(obs, "followed"), obs["creator_ids"]
        actual_scores, expected_feeds = env.policy.score(obs), []
        for row, count in enumerate(obs["mask"].sum(axis=1)[: len(env.reader_ids)]):
            candidates = list(zip(*(each[row, :count].tolist() for each in columns), strict=True))
            scores = compute_twitter_scores(candidates, list(weights.values()))
            np.testing.assert_allclose(actual_scores[row, :count], scores, rtol=1e-9)
            feed = sorted(range(count), key=lambda column: -scores[column])[:4]
            expected_feeds.append(obs["item_ids"][row, feed].tolist())
            repeat_count += count - len({creator for *_, creator in candidates})
            negative_slots += sum(probabilities[row, feed] @ list(weights.values()) < 0)
        obs = env.step(env.policy(obs))[0]
        assert get_feeds(env) == expected_feeds
    assert repeat_count > 100 and negative_slots >= min_negative_slots


@pytest.mark.slow
def test_factorisation_has_lift_only_with_latent_preferences():
    def compute_lift(**settings):
        runs = evaluate(
            ["Factorisation", "Greedy"], 2, period_days=5, workers=1, **MEDIUM, **settings
        )
        engagement = runs[runs["period"] == 1].groupby("policy")["engagement"].mean()
        return engagement["Factorisation"] / engagement["Greedy"]

    assert compute_lift(taste_dimensions=3) > 1.1
    assert compute_lift() == pytest.approx(1, abs=0.05)


@pytest.mark.slow
def test_a_warm_start_improves_factorisation_and_is_rejected_by_bandit():
    switches = [Switch("Greedy", "Factorisation", 8, warm=warm) for warm in (False, True)]
    runs = evaluate(switches, 2, period_days=8, workers=1, **MEDIUM, taste_dimensions=3)
    cold, warm = runs[runs["period"] == 1].groupby("policy", sort=False)["engagement"].mean()
    assert warm > 1.05 * cold
    with pytest.raises(ValueError, match="learns only from"):
        evaluate(Switch("RC", "Bandit", 1, warm=True), 1, **HIGH_ACTIVITY)


def test_bandit_weights_equal_ridge_regression_on_examined_slots():
    policy, contexts, engaged = make_policy("Bandit", exploration=0), [], []
    env = make_env(policy, **HIGH_ACTIVITY)

    def build_context(obs):
        x = np.stack([feature(obs, name) for name in policy.features], axis=-1).astype(float)
        return np.concatenate([x[..., :1], x[..., :1] * x[..., 1:]], axis=-1)

    obs = env.reset(seed=0)[0]
    for _ in range(20):
        features, obs = build_context(obs), env.step(policy(obs))[0]
        feeds = env.last_round
        for row, slot in np.argwhere(feeds.examined & (feeds.columns >= 0)):
            contexts.append(features[row, feeds.columns[row, slot]])
            engaged.append(feeds.outcomes[row, slot] in ENGAGEMENTS)
    prior = np.eye(len(policy.features))
    weights = np.linalg.lstsq(np.vstack([contexts, prior]), np.append(engaged, prior[0]))[0]
    np.testing.assert_allclose(policy.score(obs), build_context(obs) @ weights, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_pmmf_projects_its_prices_onto_the_budget_constraint(seed):
    creators = np.zeros(8, max_min._CREATOR)
    creators["price"], creators["rounds_left"] = np.random.default_rng(seed).normal(-2, 2, 8), 1
    unconstrained = creators["price"].copy()
    max_min._step_prices(creators, np.array([0]), 0.0, 0.0, 1.0)
    subsets = np.unpackbits(np.arange(1, 256, dtype=np.uint8)[:, None], axis=1)
    budget = {"type": "ineq", "fun": lambda prices: subsets @ prices + 8}
    nearest = minimize(
        lambda p: np.sum((p - unconstrained) ** 2), np.zeros(8), constraints=budget, tol=1e-12
    )
    np.testing.assert_allclose(creators["price"], nearest.x, atol=1e-4)


def test_pmmf_trades_relevance_for_equal_exposure():
    policies = ["Greedy", "PMMF(strength=0.03)", "PMMF(strength=0.3)"]
    runs = evaluate(policies, 1, n_users=200, activity=0.15, days=10, workers=1)
    assert (
        runs["creator_gini"].is_monotonic_decreasing and runs["relevance"].is_monotonic_decreasing
    )
    assert runs["creator_gini"][2] < 0.7 * runs["creator_gini"][0]
