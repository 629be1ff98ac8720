"""Property-based tests of invariants that hold for all settings and actions."""

import math
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feedgym
from tests.support.oracle import compute_gini
from tests.support.scenarios import get_feeds, make_stored_settings, make_unwrapped_env

PROBABILITIES = st.sampled_from([0.3, 0.0, 1.0, 0.05, 0.7])
OPTIONAL_SETTINGS = {
    "feed_size": st.integers(1, 30),
    "neighbours": st.integers(1, 5),
    "recent_likers": st.integers(1, 5),
    "reinforcement_age": st.integers(1, 8),
    "underexposed_share": st.floats(0.01, 1),
    "activity_sigma": st.floats(0, 5),
    "hourly_activity": st.lists(st.integers(0, 9), min_size=1, max_size=9).filter(any),
    "communities": st.integers(1, 12),
    "minority_share": st.floats(0.01, 0.99),
    "homophily": st.floats(0, 0.99),
    "n_topics": st.integers(3, 12),
    "n_interests": st.integers(1, 3),
    "relevance_bias": st.floats(-20, 20),
    "author_quality_sigma": st.floats(0, 5),
    "exposure_memory": st.floats(0.1, 10),
    "max_new_follows": st.integers(0, 3),
    "attention": st.sampled_from(["uniform", "position", "cascade"]),
    "pools": st.dictionaries(st.sampled_from(feedgym.POOLS), st.integers(0, 40), max_size=8),
    "custom_pools": st.just({"oldest": lambda state: state.live}),
    **dict.fromkeys(
        ["count_comments", "relevance_response", "creator_churn", "reader_churn"], st.booleans()
    ),
    **dict.fromkeys(
        ["skip_probability", "share_probability", "follow_probability", "unfollow_probability"],
        PROBABILITIES,
    ),
    **dict.fromkeys(
        ["repeat_factor", "persistence", "min_presence", "satisfaction_rate"], PROBABILITIES
    ),
}


@st.composite
def draw_settings(draw):
    n_users, post, like = draw(st.integers(1, 40)), draw(st.floats(0.05, 0.6)), draw(PROBABILITIES)
    graph = nx.gnp_random_graph(n_users, draw(PROBABILITIES), seed=0, directed=draw(st.booleans()))
    return draw(st.fixed_dictionaries({}, optional=OPTIONAL_SETTINGS)) | {
        "preset": draw(st.sampled_from(["paper", "published", "realistic"])),
        "topology": draw(st.sampled_from(["barabasi_albert", "erdos_renyi", graph])),
        "n_users": n_users,
        "activity": draw(st.floats(0.1, 1)),
        "days": draw(st.integers(2, 5)),
        "rounds_per_day": draw(st.integers(1, 8)),
        "window": draw(st.integers(2, 12)),
        "post_probability": post,
        "comment_probability": (1 - post) * draw(PROBABILITIES),
        "like_probability": like,
        "dislike_probability": (1 - like) * draw(PROBABILITIES),
    }


def sample_action(obs, rng):
    """Return scores of any magnitude, with or without ties and excluded candidates."""
    scores = obs["features"] @ rng.normal(size=obs["features"].shape[-1])
    scores = rng.choice([scores * 1e200, scores.round(), rng.normal(size=scores.shape)])
    return np.where(rng.random(scores.shape) < rng.choice([0, 0, 0.5, 1]), -np.inf, scores)


def check_episode(values, seed):
    objects = {name: values.pop(name) for name in ("topology", "custom_pools") if name in values}
    base = make_stored_settings(**values, topology="erdos_renyi", record_impressions=True)
    env, rng = make_unwrapped_env(settings=base, **objects), np.random.default_rng(seed)
    obs, _ = env.reset(seed=seed)
    served, rewards = Counter(), []
    for _ in range(env.settings.rounds):
        action, candidates = sample_action(obs, rng), env.candidate_ids
        is_eligible = obs["mask"] & (action > -np.inf)
        rankings = [
            candidates[row, sorted(np.flatnonzero(is_eligible[row]), key=lambda c: -action[row, c])]
            for row in range(len(env.reader_ids))
        ]
        obs, reward, _, _, info = env.step(action)
        assert get_feeds(env) == [items[: env.settings.feed_size].tolist() for items in rankings]
        assert obs in env.observation_space
        assert math.isfinite(reward) and abs(info["reinforcement"]) <= 1 + 1e-9
        assert all(0 <= info[name] <= 1 + 1e-9 for name in set(feedgym.METRICS) - {"reinforcement"})
        served.update(item for feed in get_feeds(env) for item in feed)
        rewards.append(reward)

    log, contents, users = env.impressions(), env.contents(), env.users()
    ages = log["round"] - contents["round"].to_numpy()[log["content"]]
    assert (log["reader"] != log["creator"]).all()
    assert ages.between(1, env.settings.window - 1).all()
    assert not log.duplicated(["round", "reader", "content"]).any()
    assert contents["impressions"].tolist() == [served[item] for item in contents["content"]]
    assert users["impressions"].tolist() == np.bincount(log["creator"], None, len(users)).tolist()
    assert users["followers"].sum() == users["following"].sum() == env.graph().number_of_edges()
    impression_counts = [*contents["impressions"], *[0] * users["unwritten"].sum()]
    assert info["content_gini"] == pytest.approx(feedgym.metrics.gini(impression_counts))
    assert np.mean(rewards) == pytest.approx(info["relevance"])


@pytest.mark.slow
@settings(max_examples=120)
@given(draw_settings(), st.integers(0, 2**64 - 1))
def test_invariants_hold_for_any_settings(values, seed):
    check_episode(values, seed)


MECHANISMS = {
    **dict.fromkeys(["lurker_share", "newcomer_share"], st.sampled_from([0.0, 0.5, 0.99])),
    **dict.fromkeys(["quit_probability", "bait_share", "dislike_rate"], PROBABILITIES),
    **dict.fromkeys(["writing_sigma", "author_quality_tail", "item_quality_tail"], st.floats(0, 5)),
    **dict.fromkeys(["burst_sigma", "reaction_sigma"], st.floats(0, 3)),
    **dict.fromkeys(["quality_per_activity", "quality_per_followers"], st.floats(-5, 5)),
    **dict.fromkeys(["lifetime_days", "half_life_hours"], st.floats(0.1, 50)),
    "warm_up_days": st.integers(0, 3),
    "joining_days": st.integers(1, 4),
    "taste_dimensions": st.integers(0, 4),
    "outside_views": st.sampled_from([0.0, 0.3, 100.0]),
    "comments_are_items": st.booleans(),
    "identities": st.booleans(),
}
MULTIPLE_INTERACTIONS = {
    "several_reactions": True,
    "relevance_response": True,
    "comments_are_items": False,
}


@pytest.mark.slow
@settings(max_examples=120)
@given(
    draw_settings(),
    st.fixed_dictionaries({}, optional=MECHANISMS),
    st.sampled_from(
        [{}, MULTIPLE_INTERACTIONS, MULTIPLE_INTERACTIONS | {"topology": "heavy_tailed"}]
    ),
    st.integers(0, 2**64 - 1),
)
def test_counters_are_consistent_for_any_mechanism_combination(
    values, mechanisms, interaction_settings, seed
):
    values = values | mechanisms | interaction_settings | {"features": feedgym.ALL_FEATURES[::-1]}
    objects = {name: values.pop(name) for name in ("topology", "custom_pools") if name in values}
    base = make_stored_settings(**values, topology="erdos_renyi", record_impressions=True)
    env, rng = make_unwrapped_env(settings=base, **objects), np.random.default_rng(seed)
    obs, _ = env.reset(seed=seed)
    for _ in range(env.settings.rounds):
        obs, reward, _, _, info = env.step(sample_action(obs, rng))
        assert obs in env.observation_space and np.isfinite([reward, *info.values()]).all()

    log, contents, creators = env.impressions(), env.contents(), env.creators()
    item_counts = log["content"].value_counts().reindex(contents["content"], fill_value=0)
    assert contents["impressions"].tolist() == item_counts.tolist()
    impression_counts = log["creator"].value_counts().reindex(creators["creator"], fill_value=0)
    assert info["creator_gini"] == pytest.approx(compute_gini(impression_counts), abs=1e-9)
    unwritten = [0] * env.users()["unwritten"].sum()
    assert info["content_gini"] == pytest.approx(compute_gini([*item_counts, *unwritten]), abs=1e-9)
    engaged = log["outcome"].isin(["like", "comment", "share"]).sum()
    assert info["engagement"] * env.simulation.get_counts().request_count == pytest.approx(engaged)
