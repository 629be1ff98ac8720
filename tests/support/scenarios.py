"""Settings of small scenarios, and helpers that run episodes on them."""

import gymnasium
import networkx as nx
import numpy as np
import pytest

import feedgym

# Likes are dense enough here for collaborative filtering to return candidates.
DENSE = {
    "n_users": 24,
    "activity": 0.4,
    "days": 3,
    "rounds_per_day": 10,
    "window": 7,
    "feed_size": 4,
    "attachments": 2,
    "reinforcement_age": 3,
    "post_probability": 0.2,
    "comment_probability": 0.15,
    "like_probability": 0.8,
    "dislike_probability": 0.1,
}


def make_dense_settings(*excluded, **changes):
    """Return DENSE with `changes`, and without the settings in `excluded`."""
    return {name: value for name, value in DENSE.items() if name not in excluded} | changes


SMALL = {"n_users": 100, "activity": 0.1, "days": 2, "window": 12, "reinforcement_age": 4}


def make_named_digraph():
    """Return a graph with string ids, three groups, directed edges and an isolated user."""
    graph = nx.gnp_random_graph(23, 0.15, seed=1, directed=True)
    graph.add_node(23)
    nx.set_node_attributes(graph, {user: "abc"[user % 3] for user in graph}, "group")
    return nx.relabel_nodes(graph, {user: f"u{user * 7 % 24:02}" for user in graph})


SCENARIOS = {
    "paper": DENSE,
    "published": make_dense_settings(
        "attachments", preset="published", topology="erdos_renyi", edge_probability=0.2
    ),
    "directed": make_dense_settings(
        "attachments", topology=make_named_digraph(), neighbours=3, feed_size=5
    ),
    "large_pools": DENSE
    | {
        "pools": dict.fromkeys(feedgym.POOLS, 9) | {"popular": 40},
        "feed_size": 3,
        "recent_likers": 2,
        "neighbours": 5,
        "n_topics": 4,
        "n_interests": 2,
        "underexposed_share": 0.5,
        "relevance_bias": -1.0,
        "topic_bonus": 0.7,
        "follow_bonus": -0.4,
        "repeat_factor": 0.2,
    },
    # Users have more live items and live likes than one SIMD vector holds.
    "long_lists": make_dense_settings(
        n_users=9, activity=1.0, days=8, window=70, post_probability=0.3
    )
    | {"comment_probability": 0.05, "pools": {"random": 20}},
    "realistic": make_dense_settings(
        "like_probability",
        preset="realistic",
        communities=3,
        relevance_bias=0.0,
        share_probability=0.35,
    ),
}


def make_stored_settings(preset="paper", **values):
    """Return settings as loaded from a file, where a value without effect is allowed."""
    return feedgym.Settings(**feedgym.Settings(preset=preset).model_dump() | values)


def make_unwrapped_env(env_id="FeedVisibility-v0", **settings):
    return gymnasium.make(env_id, **settings).unwrapped


def make_random_policy(seed=0):
    rng = np.random.default_rng(seed)
    return lambda obs: rng.uniform(-1, 1, obs["mask"].shape).astype(np.float32)


def run_episode(env, policy, seed=0):
    """Run one episode in a step loop. Return the rewards and the last info."""
    obs, info = env.reset(seed=seed)
    rewards, truncated = [], False
    while not truncated:
        obs, reward, _, truncated, info = env.step(policy(obs))
        rewards.append(reward)
    return rewards, info


def get_pool_items(env, obs, row, pool):
    """Return the items that the candidate generator `pool` retrieved for `row`, in rank order."""
    ranks = feedgym.feature(obs, f"rank_{pool}")[row]
    columns = np.argsort(-ranks, kind="stable")[: np.count_nonzero(ranks)]
    assert np.rint(1 / ranks[columns]).tolist() == list(range(1, len(columns) + 1))
    return env.candidate_ids[row, columns].tolist()


def get_feeds(env):
    return [[item for item in feed if item >= 0] for feed in env.last_round.contents.tolist()]


def assert_same_run(run, rewards, info):
    """Assert that `run`, a row of `evaluate`, equals the result of a step loop."""
    assert run[list(feedgym.METRICS)].astype(float).fillna(0).to_dict() == {
        name: info[name] for name in feedgym.METRICS
    }
    assert run["mean_reward"] == pytest.approx(np.mean(rewards), abs=1e-12)
