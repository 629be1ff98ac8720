"""Actions, episode boundaries, copies and degenerate scenarios."""

import copy
import pickle

import networkx as nx
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import data_equivalence

import feedgym
from feedgym_baselines import POLICIES, evaluate, make_policy
from tests.support.scenarios import (
    DENSE,
    SCENARIOS,
    get_feeds,
    make_random_policy,
    make_unwrapped_env,
    run_episode,
)


def start_episode(env_id="FeedVisibility-v0", **settings):
    env = make_unwrapped_env(env_id, **settings or DENSE)
    env.action_space.seed(0)
    env.reset(seed=0)
    for _ in range(10):
        obs, *_ = env.step(env.action_space.sample())
    return env, obs


def assert_same_trajectory(env, clone):
    truncated = False
    while not truncated:
        action = env.action_space.sample()
        step = env.step(action)
        assert data_equivalence(step, clone.step(action), exact=True)
        truncated = step[3]
    assert env.contents().equals(clone.contents())
    assert data_equivalence(env.reset(), clone.reset(), exact=True)


@pytest.mark.slow
def test_default_episode_has_the_documented_shapes_and_length():
    env, policy = make_unwrapped_env(), make_policy("RC")
    obs, first_info = env.reset(seed=0)
    assert sum(block.nbytes for block in obs.values()) <= 350_000
    assert obs["features"].shape == (43, 80, len(feedgym.FEATURES))
    assert not obs["mask"].any()
    assert list(first_info) == [*feedgym.METRICS, "reward/relevance"]
    for t in range(1, 1441):
        obs, reward, terminated, truncated, info = env.step(policy(obs))
        assert terminated is False and truncated is (t == 1440)
        assert list(info) == list(first_info)
        assert {type(value) for value in (reward, *first_info.values(), *info.values())} == {float}
    assert len(env.contents()) == pytest.approx(37_900, rel=0.01)


def test_step_outside_an_episode_raises_reset_needed():
    env = make_unwrapped_env(**DENSE)
    with pytest.raises(ResetNeeded):
        env.step(env.action_space.sample())
    with pytest.raises(ResetNeeded):
        env.contents()
    run_episode(env, make_random_policy())
    with pytest.raises(ResetNeeded, match="has ended"):
        env.step(env.action_space.sample())


def test_seeded_reset_is_reproducible_and_unseeded_reset_advances_the_rng():
    env, policy = make_unwrapped_env(**DENSE), make_policy("LR")
    first, second = run_episode(env, policy, seed=1), run_episode(env, policy, seed=None)
    assert first != second
    assert (run_episode(env, policy, seed=1), run_episode(env, policy, seed=None)) == (
        first,
        second,
    )


def test_returned_arrays_do_not_alias_the_state():
    env, obs = start_episode()
    clone = copy.deepcopy(env)
    for array in (*obs.values(), env.reader_ids, env.candidate_ids, *env.last_round):
        array[...] = 0
    for table in (env.contents(), env.users()):
        table.loc[:, table.select_dtypes("number").columns] = 0
    assert_same_trajectory(env, clone)


@pytest.mark.parametrize(
    "scores",
    [
        lambda order: order * 1e300,
        lambda order: 1 + order * 1e-12,
        lambda order: -1e6 + order.astype(np.float32),
        lambda order: order - 2.0,  # on both sides of the lowest score of the action space
        lambda order: order - 4.0,
        lambda order: order.astype(np.uint8),
        lambda order: order.tolist(),
        np.asfortranarray,
    ],
)
def test_only_score_order_matters_and_ties_prefer_the_lower_column(scores):
    env, obs = start_episode()
    order, candidates = (
        np.random.default_rng(0).integers(5, size=obs["mask"].shape),
        env.candidate_ids,
    )
    expected = [
        candidates[row, sorted(np.flatnonzero(mask), key=lambda c: -order[row, c])[:4]].tolist()
        for row, mask in enumerate(obs["mask"][: len(env.reader_ids)])
    ]
    env.step(scores(order))
    assert get_feeds(env) == expected != []


def test_scores_of_padding_are_ignored():
    env, obs = start_episode()
    clone, action = copy.deepcopy(env), env.action_space.sample()
    padded = np.where(obs["mask"], action, np.nan)
    assert data_equivalence(env.step(padded), clone.step(action), exact=True)


def test_explicit_rankings_are_served_in_order():
    env, obs = start_episode()
    rankings = [[2, 0, 3, 1][: row % 5] for row in range(len(env.reader_ids))]
    expected = [env.candidate_ids[row, columns].tolist() for row, columns in enumerate(rankings)]
    for invalid in ([[0, 0], *rankings[1:]], [[999], *rankings[1:]], rankings[1:]):
        with pytest.raises(ValueError, match="ranking"):
            feedgym.action_from_rankings(obs, invalid)
    env.step(feedgym.action_from_rankings(obs, rankings))
    assert get_feeds(env) == expected


def set_last_valid_score(action, obs, value):
    """Modify only the last valid entry, so that all earlier rows are valid."""
    action.flat[np.flatnonzero(obs["mask"])[-1]] = value
    return action


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda action, obs: action[:-1], "shape"),
        (lambda action, obs: action[None], "shape"),
        (lambda action, obs: 0.5, "shape"),
        (lambda action, obs: [[1], [1, 2]], "ragged"),
        (lambda action, obs: None, "real numbers"),
        (lambda action, obs: action.astype(str), "real numbers"),
        (lambda action, obs: set_last_valid_score(action, obs, np.nan), "NaN"),
        (lambda action, obs: set_last_valid_score(action, obs, np.inf), "inf"),
    ],
)
def test_invalid_action_does_not_change_the_state(corrupt, message):
    env, obs = start_episode(**SCENARIOS["realistic"])
    clone = copy.deepcopy(env)
    with pytest.raises(ValueError, match=message):
        env.step(corrupt(env.action_space.sample(), obs))
    assert data_equivalence(env.last_round, clone.last_round, exact=True)
    assert_same_trajectory(env, clone)


@pytest.mark.parametrize("weights", [np.zeros(3), np.full(len(feedgym.FEATURES), np.nan)])
def test_invalid_weights_do_not_change_the_state(weights):
    env, _ = start_episode("FeedVisibilityWeights-v0")
    clone = copy.deepcopy(env)
    with pytest.raises(ValueError, match="the action"):
        env.step(weights)
    assert_same_trajectory(env, clone)


def test_weights_env_simulates_the_same_platform():
    weights = np.eye(len(feedgym.FEATURES))[feedgym.FEATURES.index("rank_popular")]
    by_weights = run_episode(
        make_unwrapped_env("FeedVisibilityWeights-v0", **DENSE), lambda obs: weights
    )
    assert by_weights == run_episode(make_unwrapped_env(**DENSE), make_policy("P"))


@pytest.mark.slow
@pytest.mark.parametrize("copy_env", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("env_id", ["FeedVisibility-v0", "FeedVisibilityWeights-v0"])
@pytest.mark.parametrize("scenario", ["directed", "realistic"])
def test_a_copy_continues_identically(scenario, env_id, copy_env):
    env, _ = start_episode(
        env_id, **SCENARIOS[scenario], reward={"creator_gini": 1, "reinforcement": 1}
    )
    assert_same_trajectory(env, copy_env(env))


EDGE_CASES = {
    "one user": {"n_users": 1},
    "two users": {"n_users": 2, "activity": 1},
    "three users": {"n_users": 3},
    "no edges": {"n_users": 20, "topology": "erdos_renyi", "edge_probability": 0},
    "a graph without edges": {"topology": nx.empty_graph(9)},
    "isolated users": {"topology": nx.union(nx.star_graph(3), nx.empty_graph("abc"))},
    "a feed larger than the catalogue": {"n_users": 6, "feed_size": 200, "window": 2},
    "no posts": {"n_users": 9, "post_probability": 0},
    "no readers": {"n_users": 9, "post_probability": 1, "comment_probability": 0},
    "one round": {"n_users": 9, "rounds_per_day": 1},
}


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["paper", "realistic"])
@pytest.mark.parametrize("scenario", EDGE_CASES)
def test_degenerate_scenarios_run(scenario, preset):
    settings = {"preset": preset, "days": 1, "activity": 0.5} | EDGE_CASES[scenario]
    runs = evaluate(list(POLICIES), 1, **settings)
    values = runs[list(feedgym.METRICS)].drop(columns="reinforcement")
    assert ((values >= 0) & (values <= 1)).all(axis=None)
    env = make_unwrapped_env(**settings, record_impressions=True)
    run_episode(env, make_random_policy())
    assert len(env.impressions()) == env.contents()["impressions"].sum()
    assert len(env.impressions()) == env.creators()["impressions"].sum()
    assert env.impressions().empty == scenario.startswith(("one", "no posts", "no readers"))
    assert len(env.graph()) == env.settings.n_users


def test_an_environment_continues_from_read_only_arrays():
    """joblib passes read-only arrays to its workers."""
    env, obs = start_episode()
    buffers = []
    data = pickle.dumps(env, protocol=5, buffer_callback=buffers.append)
    copied = pickle.loads(data, buffers=[bytes(buffer) for buffer in buffers])
    action = make_random_policy()(obs)
    assert data_equivalence(copied.step(action), env.step(action), exact=True)
