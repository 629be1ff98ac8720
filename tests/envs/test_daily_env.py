"""FeedVisibilityDaily-v0, compared with the same days run round by round."""

import copy

import numpy as np
import pytest
from gymnasium.error import ResetNeeded

import feedgym
from feedgym.envs.daily import (
    DAILY_FEATURES,
    FEATURE_SCALES,
    SUMMARY_FEATURES,
    DailyController,
    FeedVisibilityDailyEnv,
)
from feedgym_baselines import evaluate
from tests.support.scenarios import SMALL, assert_same_run, make_unwrapped_env, run_episode

SETTINGS = SMALL | {"preset": "realistic", "days": 3}
SETTINGS["reward"] = {"engagement": 1, "creator_gini": -1, "reinforcement": -0.5}
ZERO_ACTION = np.zeros(len(FEATURE_SCALES))


@pytest.mark.parametrize("rounds_per_day", [1, 2, 24])
def test_zero_action_equals_greedy(rounds_per_day):
    settings = SETTINGS | {"rounds_per_day": rounds_per_day, "days": 48 // rounds_per_day}
    rewards, info = run_episode(FeedVisibilityDailyEnv(**settings), lambda summary: ZERO_ACTION)
    assert len(rewards) == settings["days"]
    assert_same_run(evaluate("Greedy", 1, **settings).iloc[0], rewards, info)


@pytest.mark.parametrize("task", feedgym.TASKS)
def test_zero_action_equals_greedy_on_every_task(task):
    settings = {"preset": task, "n_users": 200, "days": 2}
    rewards, info = run_episode(
        make_unwrapped_env("FeedVisibilityDaily-v0", **settings), lambda summary: ZERO_ACTION
    )
    assert_same_run(evaluate("Greedy", 1, **settings).iloc[0], rewards, info)


def test_stateful_term_is_called_in_every_round():
    observed_rounds = []
    terms = {"spy": lambda state: observed_rounds.append(state.round) or 0.0}
    run_episode(FeedVisibilityDailyEnv(**SETTINGS, custom_terms=terms), lambda summary: ZERO_ACTION)
    assert observed_rounds == list(range(73))


def test_features_setting_is_rejected():
    with pytest.raises(ValueError, match="features can have no effect"):
        FeedVisibilityDailyEnv(features=("age",))


def test_step_equals_the_rounds_of_one_day_with_reweighted_scores():
    daily, ranking, controller = (
        FeedVisibilityDailyEnv(**SETTINGS),
        make_unwrapped_env(**SETTINGS, features=DAILY_FEATURES),
        DailyController(),
    )
    run_episode(daily, lambda summary: ZERO_ACTION, seed=9)  # no state may survive a reset
    summary, obs = daily.reset(seed=3)[0], ranking.reset(seed=3)[0]
    assert np.array_equal(controller.observe(obs), summary)
    for action in (
        np.random.default_rng(0).uniform(-1.5, 1.5, (3, len(FEATURE_SCALES))).astype(np.float32)
    ):
        weights = dict(zip(FEATURE_SCALES, action.clip(-1, 1).tolist(), strict=True))
        rewards, readers, summaries = [], [], []
        for _ in range(24):
            values = {name: feedgym.feature(obs, name).astype(float) for name in FEATURE_SCALES}
            exponent = sum(
                weights[name] * FEATURE_SCALES[name] * values[name] for name in FEATURE_SCALES
            )
            scores = feedgym.feature(obs, "estimated_relevance") * np.exp(exponent)
            obs, reward, _, _, expected = ranking.step(scores)
            rewards.append(reward), readers.append(obs["readers"][:, 0].mean())
            summaries.append(controller.observe(obs))
        summary, reward, _, _, info = daily.step(action)
        assert reward == pytest.approx(np.mean(rewards))
        assert all(info[name] == expected[name] for name in feedgym.METRICS)
        assert summaries[:-1] == [None] * 23 and np.array_equal(summaries[-1], summary)
        assert summary in daily.observation_space
        assert summary[SUMMARY_FEATURES.index("readers")] == pytest.approx(
            2 * np.mean(readers) - 1, abs=1e-6
        )


@pytest.mark.parametrize(
    ("action", "message"), [(ZERO_ACTION[1:], "shape"), (ZERO_ACTION * np.nan, "NaN")]
)
def test_invalid_action_does_not_change_the_state(action, message):
    env = FeedVisibilityDailyEnv(**SETTINGS)
    with pytest.raises(ResetNeeded):
        env.step(ZERO_ACTION)
    env.reset(seed=0), env.step(ZERO_ACTION)
    clone = copy.deepcopy(env)
    with pytest.raises(ValueError, match=message):
        env.step(action)
    np.testing.assert_equal(env.step(ZERO_ACTION + 0.5), clone.step(ZERO_ACTION + 0.5))
