"""A compiled scorer gives the same results as the policy's `score` called from Python."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import feedgym
from feedgym_baselines import PAPER_POLICIES, evaluate, make_policy
from feedgym_baselines.policies.builtin.linear import LR
from feedgym_baselines.policies.builtin.paper import RC
from tests.support.scenarios import (
    DENSE,
    SCENARIOS,
    assert_same_run,
    make_unwrapped_env,
    run_episode,
)

COMPILED = (*PAPER_POLICIES, "Random", "Greedy")


def retrieve_older_half(state):
    return state.live[: len(state.live) // 2]


def examine_top_slots(feeds, random):
    return np.array([1.0, 0.5, 0.0, 0.0])


def make_late_observation(**settings):
    env, policy = make_unwrapped_env(**DENSE, **settings), make_policy("P")
    obs, _ = env.reset(seed=0)
    for _ in range(20):
        obs = env.step(policy(obs))[0]
    return obs


@pytest.mark.slow
@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize(
    "settings",
    [
        *(SCENARIOS[name] for name in ("paper", "long_lists", "realistic")),
        DENSE | {"warm_up_days": 1, "record_impressions": True},
        DENSE | {"attention": examine_top_slots, "custom_pools": {"older": retrieve_older_half}},
        DENSE | {"n_users": 6000, "days": 1},  # large enough to prefetch, and for several calls
    ],
    ids=["paper", "long_lists", "realistic", "recorded", "hooks", "large"],
)
def test_evaluate_equals_a_step_loop_over_score(name, settings):
    policy = make_policy(name)
    episode = run_episode(make_unwrapped_env(**settings), policy.score, seed=2)
    assert_same_run(evaluate(policy, [2], **settings).iloc[0], *episode)


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [("F", "follower_share", 0.0), ("LR", "recency", -5.0), ("Greedy", "pools", ("newest",))],
)
def test_setting_a_parameter_invalidates_the_cached_scorer(name, parameter, value):
    obs, used, unused = make_late_observation(), make_policy(name), make_policy(name)
    before = used(obs)
    for policy in (used, unused):
        setattr(policy, parameter, value)
    assert np.array_equal(used(obs), unused(obs))
    assert not np.array_equal(used(obs), before)


@pytest.mark.slow
def test_one_policy_handles_alternating_column_layouts():
    policy, reordered = make_policy("LR"), feedgym.FEATURES[::-1]
    default_obs, reordered_obs = make_late_observation(), make_late_observation(features=reordered)
    expected = make_policy("LR")(default_obs)
    for obs in (default_obs, reordered_obs, default_obs):
        assert np.array_equal(policy(obs), expected)


def score_oldest_first(obs):
    return feedgym.feature(obs, "rank_newest") ** -0.1


class ReversedRC(RC, pointwise=True):
    def score(self, obs):
        return -np.abs(super().score(obs))


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_an_overridden_score_disables_the_compiled_scorer():
    patched = RC()
    patched(make_late_observation())
    patched.score = score_oldest_first
    results = evaluate({"RC": RC(), "class": ReversedRC(), "patched": patched}, 1, **DENSE)
    plain, by_class, by_instance = results["relevance"]
    assert by_class == by_instance != plain


def test_a_subclass_can_standardize_inherited_scores():
    class Standardised(RC):
        def score(self, obs):
            scores = super().score(obs)
            return (scores - scores.mean()) / (1 + scores.std())

    plain, standardised = evaluate([RC(), Standardised()], 1, **DENSE)["relevance"]
    assert standardised == plain


def test_overflowing_scores_are_rejected_as_in_a_step_loop():
    policy = LR(recency=1.7e308, followed=1.7e308)
    with pytest.raises(ValueError, match=r"NaN or \+inf"):
        run_episode(make_unwrapped_env(**DENSE), policy)
    with pytest.raises(ValueError, match=r"NaN or \+inf"):
        evaluate(policy, 1, **DENSE)


@pytest.mark.slow
def test_a_called_policy_survives_deepcopy_and_pickling():
    obs, policy = make_late_observation(), make_policy("FP")
    action = policy(obs)
    assert np.array_equal(copy.deepcopy(policy)(obs), action)
    code = (
        "import pickle, sys; policy, obs = pickle.load(sys.stdin.buffer); "
        "pickle.dump(policy(obs), sys.stdout.buffer)"
    )
    payload = pickle.dumps((policy, obs))
    process = subprocess.run(
        [sys.executable, "-c", code], input=payload, capture_output=True, check=True
    )
    assert np.array_equal(pickle.loads(process.stdout), action)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["FP", "LR"])
def test_action_is_independent_of_dtype_and_memory_layout(name):
    obs, policy = make_late_observation(), make_policy(name)
    as_float64 = {key: block.astype(np.float64) for key, block in obs.items()}
    strided = {key: np.asfortranarray(block) for key, block in obs.items()}
    read_only = {key: np.broadcast_to(block, block.shape) for key, block in obs.items()}
    for stored in (as_float64, strided, read_only):
        assert np.array_equal(policy(stored), policy(obs))


def test_compiled_and_python_periods_are_equal():
    compiled, from_python = (
        evaluate({"LR": policy}, 2, period_days=1, **DENSE) for policy in (LR(), LR().score)
    )
    pd.testing.assert_frame_equal(compiled, from_python, check_exact=True)
