"""Clickbait, and creator models that control its supply."""

import numpy as np
import pytest

import feedgym
from feedgym_baselines import evaluate
from tests.support.scenarios import SMALL, make_unwrapped_env, run_episode

FEATURES = ("estimated_relevance", "bait")
WITHOUT_BAIT = SMALL | {"features": FEATURES, "attention": "position", "reader_churn": True}
WITH_BAIT = WITHOUT_BAIT | {
    "bait_share": 0.3,
    "plain_appeal": 0.4,
    "bait_harm": 0.2,
    "imitation_rate": 0.5,
}


def make_bait_policy(weight):
    return lambda obs: obs["features"] @ np.array([1, weight])


def is_bait(env):
    return env.simulation.get_public_state().is_bait


@pytest.mark.slow
def test_non_bait_items_have_lower_true_and_estimated_relevance():
    relevances = []
    for env in (make_unwrapped_env(**WITHOUT_BAIT), make_unwrapped_env(**WITH_BAIT)):
        env.reset(seed=0)
        obs = env.step(np.zeros(env.action_space.shape))[0]  # the first round has no readers
        relevances.append(
            np.stack([obs["features"][..., 0], env.simulation.compute_candidate_relevance()])
        )
    bait = is_bait(env)[env.candidate_ids] & obs["mask"]
    assert 0 < bait.sum() < obs["mask"].sum()
    assert np.array_equal(feedgym.feature(obs, "bait"), bait)
    assert relevances[1] == pytest.approx(relevances[0] * np.where(bait, 1, 0.4))


def test_each_examined_bait_item_scales_satisfaction_down():
    env = make_unwrapped_env(
        **WITH_BAIT, satisfaction_rate=0, min_presence=0, record_impressions=True
    )
    _, info = run_episode(env, make_bait_policy(0))
    impressions = env.impressions()
    examining_readers = impressions["reader"][
        impressions["examined"] & is_bait(env)[impressions["content"]]
    ]
    expected = 0.8 ** np.bincount(examining_readers, minlength=100)
    assert env.users()["satisfaction"].to_numpy() == pytest.approx(expected)
    assert info["active_readers"] == pytest.approx(expected.mean()) and expected.mean() < 0.7


@pytest.mark.parametrize("weight", [-1, 1])
def test_bait_supply_follows_its_exposure(weight):
    env = make_unwrapped_env(**WITH_BAIT | {"n_users": 1000}, record_impressions=True)
    run_episode(env, make_bait_policy(weight))
    impressions = env.impressions().query("round < 24")
    share = np.average(
        is_bait(env)[impressions["content"]], weights=1 / np.log2(impressions["position"] + 1)
    )
    day = env.contents()["round"] // 24
    assert [is_bait(env)[day == index].mean() for index in (0, 1)] == pytest.approx(
        [0.3, (0.3 + share) / 2], abs=0.04
    )
    assert abs(share - 0.3) > 0.25


@pytest.mark.slow
def test_creator_model_sets_the_bait_rate_per_creator():
    def assign_bait_to_odd_users(state, rng):
        return {"bait_rate": np.arange(len(state.user_ids)) % 2}

    env = make_unwrapped_env(**WITH_BAIT, creator_model=assign_bait_to_odd_users)
    run_episode(env, make_bait_policy(0))
    later_items = env.contents().query("round >= 24")
    assert np.array_equal(is_bait(env)[later_items["content"]], later_items["creator"] % 2)
    with pytest.raises(ValueError, match="bait_rate, which needs bait_share"):
        evaluate("Greedy", 1, **SMALL, creator_churn=True, creator_model=assign_bait_to_odd_users)


@pytest.mark.parametrize("settings", [{"plain_appeal": 0.1}, {"bait_share": 0.1, "bait_harm": 0.5}])
def test_settings_without_effect_are_rejected(settings):
    with pytest.raises(ValueError, match="no effect"):
        make_unwrapped_env(**settings)
