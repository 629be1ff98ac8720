"""No optimization in `evaluate` changes a result."""

import math

import numpy as np
import pytest

import feedgym
from feedgym_baselines import PAPER_POLICIES, POLICIES, Policy, evaluate, make_env, make_policy
from tests.support.scenarios import (
    DENSE,
    SCENARIOS,
    SMALL,
    assert_same_run,
    make_unwrapped_env,
    run_episode,
)

REWARD = {"reward": {"relevance": 1.0, "creator_gini": -0.5, "reinforcement": 0.2}}


@pytest.mark.slow
@pytest.mark.parametrize("settings", [SMALL, SCENARIOS["large_pools"], SCENARIOS["realistic"]])
@pytest.mark.parametrize("name", POLICIES)
def test_evaluate_equals_a_step_loop(name, settings):
    run = evaluate(name, [4, 5], **settings, **REWARD).iloc[1]
    policy = make_policy(name)
    assert (run["policy"], run["seed"]) == (name, 5)
    assert_same_run(run, *run_episode(make_env(policy, **settings, **REWARD), policy, seed=5))
    if name in (*PAPER_POLICIES, "Random", "Greedy", "FairCo", "RichGetRicher"):
        policy.reset(5)
        assert_same_run(run, *run_episode(make_unwrapped_env(**settings, **REWARD), policy, seed=5))


def test_evaluate_equals_a_step_loop_for_a_function():
    def score_all_features(obs):
        return obs["features"] @ np.cos(np.arange(len(feedgym.FEATURES)))

    run = evaluate(score_all_features, [2], **SCENARIOS["realistic"]).iloc[0]
    assert run["policy"] == "score_all_features"
    assert_same_run(
        run, *run_episode(make_unwrapped_env(**SCENARIOS["realistic"]), score_all_features, seed=2)
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", feedgym.FEATURES)
def test_any_feature_can_be_declared_alone(name):
    class ByOneFeature(Policy):
        pools, features = ("random",), (name,)

        def score(self, obs):
            return feedgym.feature(obs, name)

    run = evaluate(ByOneFeature(), [1], **SCENARIOS["realistic"]).iloc[0]
    assert_same_run(
        run, *run_episode(make_unwrapped_env(**SCENARIOS["realistic"]), ByOneFeature(), seed=1)
    )


@pytest.mark.slow
@pytest.mark.parametrize("kept_pool", feedgym.POOLS)
def test_dropping_pools_changes_no_random_draw(kept_pool):
    class OnePool(Policy):
        pools = (kept_pool,)

        def score(self, obs):
            return feedgym.feature(obs, f"rank_{kept_pool}")

    dropped = {pool: 0 for pool in feedgym.POOLS if pool != kept_pool}
    settings = SCENARIOS["realistic"] | {"record_impressions": True}
    full, trimmed = make_unwrapped_env(**settings), make_unwrapped_env(**settings, pools=dropped)
    assert run_episode(full, OnePool()) == run_episode(trimmed, OnePool())
    assert full.impressions().equals(trimmed.impressions())


@pytest.mark.slow
@pytest.mark.parametrize("preset", feedgym.PRESETS)
def test_policies_share_common_random_numbers(preset):
    def record_draws(policy, seed):
        env = make_unwrapped_env(preset=preset, record_impressions=True, **SMALL)
        env.reset(seed=seed)
        start = [sorted(env.graph().edges), env.users().to_dict()]
        run_episode(env, make_policy(policy), seed)
        contents = env.contents().eval("comment = parent >= 0")
        creations = contents[["creator", "round", "comment", "quality"]].to_dict()
        sessions = env.impressions().query("position == 1")[["round", "reader"]].to_numpy().tolist()
        return start if env.settings.relevance_response else [*start, creations, sessions]

    first = record_draws("RC", 3)
    assert first == record_draws("P", 3) == record_draws("LR", 3)
    assert all(one != other for one, other in zip(first, record_draws("RC", 4), strict=True))


def test_engagement_denominator_includes_churned_readers():
    env = make_unwrapped_env(**SMALL, reader_churn=True, record_impressions=True)
    _, info = run_episode(env, make_policy("RC"))
    requested = evaluate("RC", [0], **SMALL)["feeds"].item()
    assert (env.impressions()["position"] == 1).sum() < requested
    assert info["engagement"] == pytest.approx(env.users()["engagements"].sum() / requested)


def test_rows_are_labelled_by_policy_and_seed():
    policies = ["reverse chronological", "rc", make_policy("f", follower_share=0.3)]
    runs = evaluate(policies, 2, **DENSE)
    labels = ["RC", "RC #2", "F(follower_share=0.3)"]
    assert runs[["policy", "seed"]].to_numpy().tolist() == [[n, s] for n in labels for s in (0, 1)]
    assert {*feedgym.METRICS, "fallback_share"} <= set(runs)
    assert evaluate({"mine": "P"}, 1, **DENSE)["policy"].item() == "mine"


def test_an_undefined_metric_is_zero_in_info_and_nan_in_results():
    _, info = run_episode(make_unwrapped_env(days=1), make_policy("RC"))
    assert (info["reinforcement"], info["reinforcement_defined"]) == (0, 0)
    assert math.isnan(evaluate("RC", 1, days=1)["reinforcement"].item())


def test_neighbours_is_applied_by_evaluate_and_validated_in_a_step_loop():
    policy = make_policy("UCF", neighbours=2)
    run = evaluate(policy, [0], **DENSE).iloc[0]
    assert_same_run(run, *run_episode(make_unwrapped_env(**DENSE, neighbours=2), policy))
    with pytest.raises(ValueError, match="neighbours=2"):
        run_episode(make_unwrapped_env(**DENSE), policy)


@pytest.mark.parametrize(("size", "cause"), [(0, "is dropped"), (3, "has size 3")])
def test_a_missing_or_small_pool_is_rejected_on_both_routes(size, cause):
    with pytest.raises(ValueError, match=f"'popular' .* {cause}"):
        evaluate("FP", 1, **DENSE, pools={"popular": size})
    with pytest.raises(ValueError, match=f"'popular' .* {cause}"):
        run_episode(make_unwrapped_env(**DENSE, pools={"popular": size}), make_policy("FP"))


@pytest.mark.parametrize(
    ("policies", "seeds", "cause"),
    [
        ("Populr", 1, "did you mean 'Popularity'"),
        ("F(share=0.3)", 1, "did you mean 'follower_share'"),
        ("F(follower_share=2)", 1, "follower_share must"),
        ("Factorisation(dimensions=2.5)", 1, "must be an integer"),
        ([], 1, "no policy"),
        ([3], 1, "a policy is a name"),
        (lambda obs: np.zeros(3), 1, "shape"),
        ("RC", 0, "seeds is empty"),
        ("RC", [-1], "a seed must"),
        ("RC", 10**12, "limit"),
        ("RC", [1, 1], "duplicates"),
    ],
)
def test_invalid_arguments_are_rejected(policies, seeds, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate(policies, seeds, **DENSE)


@pytest.mark.parametrize("name", PAPER_POLICIES)
def test_policies_take_batches_and_act_within_the_action_space(name):
    env, policy, observations = make_unwrapped_env(**DENSE), make_policy(name), []
    obs, _ = env.reset(seed=0)
    for _ in range(12):
        observations.append(obs)
        assert policy(obs) in env.action_space
        obs = env.step(policy(obs))[0]
    batch = {key: np.stack([one[key] for one in observations]) for key in obs}
    assert np.array_equal(policy.predict(batch)[0], [policy(one) for one in observations])
