"""User-defined candidate generators and reward terms, and the public state that they read."""

import math

import numpy as np
import pandas as pd
import pytest
from gymnasium.error import ResetNeeded

import feedgym
from feedgym import Act
from feedgym_baselines import Policy, evaluate
from tests.support.oracle import Oracle
from tests.support.scenarios import (
    DENSE,
    SCENARIOS,
    get_pool_items,
    make_random_policy,
    make_unwrapped_env,
    run_episode,
)


def retrieve_followed_newest(state):
    """Reimplement the built-in pool `followed_newest` as a user-defined function."""
    newest = state.live[::-1]
    return [newest[np.isin(state.author[newest], state.followees(user))] for user in state.readers]


class CustomPoolPolicy(Policy):
    pools = ("custom",)

    def score(self, obs):
        return feedgym.feature(obs, "rank_custom")


@pytest.mark.parametrize(
    ("pool", "builtin_pool"),
    [
        (retrieve_followed_newest, "followed_newest"),
        (lambda state: state.live[::-1], "newest"),
        (lambda state: pd.Series(state.live).sort_values(ascending=False), "newest"),
        (lambda state: np.tile(state.live[::-1], (len(state.readers), 1)), "newest"),
        (lambda state: [-1, *np.repeat(state.live[::-1], 2).tolist()], "newest"),
    ],
)
def test_a_custom_pool_can_equal_a_built_in_one(pool, builtin_pool):
    sizes = {"custom": 6, builtin_pool: 6}
    env, policy = (
        make_unwrapped_env(**SCENARIOS["directed"], custom_pools={"custom": pool}, pools=sizes),
        CustomPoolPolicy(),
    )
    obs, candidate_count = env.reset(seed=0)[0], 0
    assert env.feature_names == (*feedgym.FEATURES, "rank_custom")
    for _ in range(20):
        assert obs in env.observation_space
        assert (
            feedgym.feature(obs, "rank_custom") == feedgym.feature(obs, f"rank_{builtin_pool}")
        ).all()
        candidate_count += np.count_nonzero(feedgym.feature(obs, "rank_custom"))
        obs = env.step(policy(obs))[0]
    assert candidate_count > 200


@pytest.mark.slow
def test_own_and_expired_items_are_filtered_out():
    pools = {"oldest": lambda state: range(len(state.author)), "nothing": lambda state: []}
    env, policy = make_unwrapped_env(**DENSE, custom_pools=pools), make_random_policy()
    obs, oracle = env.reset(seed=0)[0], Oracle(env)
    for _ in range(15):
        obs = env.step(policy(obs))[0]
        oracle.record_step()
        for row, reader in enumerate(env.reader_ids):
            assert get_pool_items(env, obs, row, "oldest") == oracle.rank_newest(reader)[::-1][:4]
            assert get_pool_items(env, obs, row, "nothing") == []


@pytest.mark.slow
def test_a_recommender_on_a_custom_pool_equals_the_baseline_that_it_copies():
    def retrieve_popular(state):
        return state.live[np.lexsort([-state.live, -state.popularity[state.live]])]

    runs = evaluate(
        [CustomPoolPolicy(), "P"], [2], custom_pools={"custom": retrieve_popular}, **DENSE
    )
    assert runs.iloc[0, 1:].equals(runs.iloc[1, 1:])


@pytest.mark.parametrize(
    ("pool", "message"),
    [
        (lambda state: None, "must return a list or an array"),
        (lambda state: state.live[0], "must return a list or an array"),
        (lambda state: state.live / 2, "integer item ids"),
        (lambda state: state.live > 0, "integer item ids"),
        (lambda state: [10**6], "item 1000000, which does not exist"),
        (lambda state: [[0]] * 99, "99 lists for"),
    ],
)
def test_invalid_pool_result_names_the_pool_and_requires_reset(pool, message):
    env = make_unwrapped_env(**DENSE, custom_pools={"custom": pool})
    with pytest.raises(ValueError, match=f"pool 'custom' .*{message}"):
        run_episode(env, make_random_policy())
    with pytest.raises(ResetNeeded):
        env.step(env.action_space.sample())


def test_a_custom_term_is_a_metric_and_a_reward():
    terms = {"squared": lambda state: state.metrics["creator_gini"] ** 2}
    settings = DENSE | {"custom_terms": terms, "reward": {"squared": -2.0}}
    rewards, info = run_episode(make_unwrapped_env(**settings), make_random_policy())
    assert info["squared"] == info["creator_gini"] ** 2 > 0
    assert np.mean(rewards) == pytest.approx(-2 * info["squared"])
    run = evaluate(make_random_policy(), [0], **settings).iloc[0]
    assert run["squared"] == info["squared"]
    assert run["mean_reward"] == pytest.approx(np.mean(rewards))


def test_a_custom_term_cannot_overwrite_a_column_of_results():
    for column in evaluate("RC", 1, **DENSE):
        with pytest.raises(ValueError, match="is reserved"):
            make_unwrapped_env(custom_terms={column: len})


@pytest.mark.parametrize("value", [math.nan, math.inf, None, "1", [1.0]])
def test_term_must_return_a_finite_number(value):
    with pytest.raises(ValueError, match="term 'custom' gave"):
        make_unwrapped_env(**DENSE, custom_terms={"custom": lambda state: value}).reset()


def test_the_public_state_matches_the_tables_and_is_read_only():
    states = []
    env = make_unwrapped_env(
        **SCENARIOS["realistic"], custom_terms={"spy": lambda s: states.append(s) or 0.0}
    )
    run_episode(env, make_random_policy())
    state, contents, users = states[-1], env.contents(), env.users()
    assert state.round == env.settings.rounds
    assert state.live.tolist() == contents.query("live")["content"].tolist()
    for table, columns in (
        (contents, {"author": "creator", "created": "round", "topic": "topic"}),
        (contents, {"popularity": "popularity", "impressions": "impressions"}),
        (users, {"user_ids": "user", "group": "group", "followers": "followers"}),
        (users, {"contents_created": "contents", "creator_impressions": "impressions"}),
        (users, {"creator_engagements": "engagements"}),
    ):
        for attribute, column in columns.items():
            assert getattr(state, attribute).tolist() == table[column].tolist()
            with pytest.raises(ValueError, match="read-only"):
                getattr(state, attribute)[0] = 1
    follows = {(user, followee) for user in users["user"] for followee in state.followees(user)}
    assert follows == set(env.graph().edges)
    user_indices, item_ids, kinds = state.responses()
    assert np.bincount(item_ids[kinds == Act.LIKE], None, len(contents)).tolist() == [
        *contents["likes"]
    ]
    comments = contents.query("parent >= 0")
    assert user_indices[kinds == Act.COMMENT].tolist() == comments["creator"].tolist()
