"""The default learner: its inputs, its response model and its formula."""

import gymnasium
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.special import expit, logit

import feedgym
from feedgym_baselines import evaluate
from feedgym_training import FormulaPolicy, SearchLearner, load_ranker, save_ranker, train
from feedgym_training.rankers.formula import Constants, FormulaRanker
from tests.support.scenarios import SMALL, assert_same_run, make_unwrapped_env, run_episode

pytestmark = pytest.mark.torch

RESPONSIVE_SETTINGS = {**SMALL, "preset": "realistic"}
ROUND_COUNT = 48


class Recorder(gymnasium.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.recording = []

    def reset(self, **options):
        obs, info = self.env.reset(**options)
        self.recording.append((obs, {}))
        return obs, info

    def step(self, action):
        *result, info = self.env.step(action)
        self.recording.append((action, (*result, {})))
        return *result, info


class ReplayEnv(gymnasium.Env):
    """Recorded observations and rewards, with no simulator and an empty info."""

    def __init__(self, recorder):
        self.recording, self.feature_names = (
            iter(recorder.recording),
            recorder.unwrapped.feature_names,
        )
        self.observation_space = recorder.observation_space
        self.action_space = recorder.action_space

    def reset(self, **options):
        return next(self.recording)

    def step(self, action):
        recorded, result = next(self.recording)
        np.testing.assert_array_equal(action, recorded)
        return result


@pytest.mark.slow
def test_replayed_observations_and_rewards_give_the_same_formula():
    recorder = Recorder(make_unwrapped_env(**RESPONSIVE_SETTINGS, identities=True))
    original = SearchLearner(FormulaPolicy, recorder, population=4, seed=0).learn(10 * ROUND_COUNT)
    replayed = SearchLearner(FormulaPolicy, ReplayEnv(recorder), population=4, seed=0)
    formula = replayed.learn(10 * ROUND_COUNT).policy.as_ranker().formula()
    assert formula == original.policy.as_ranker().formula()
    assert formula["exposure"]["linear"] and formula["estimate_weight"]


@pytest.mark.slow
def test_feedback_identifies_position_bias_and_response_coefficients():
    """`estimated_relevance` is unobserved, so the coefficients must be fitted to the log."""
    overrides = {"attention": "position", "relevance_response": True, "days": 10}
    overrides |= {"author_quality_sigma": 0, "item_quality_sigma": 0, "repeat_factor": 1}
    env = make_unwrapped_env(
        **overrides, identities=True, features=("age", "followed", "topic_similarity")
    )
    formula = SearchLearner(FormulaPolicy, env, seed=0).learn(480).policy.as_ranker().formula()
    actual = [formula[name]["response"] for name in env.feature_names]
    settings = env.settings
    expected = [0, settings.follow_bonus, settings.topic_bonus * settings.n_interests]
    assert actual == pytest.approx(expected, rel=0.15, abs=0.15)
    assert formula["attention_decay"] == pytest.approx(1, abs=0.05)


def compute_topic_zero_share(state):
    return float(state.impressions[state.topic == 0].sum() / max(1, state.impressions.sum()))


def retrieve_topic_zero(state):
    return [state.live[state.topic[state.live] == 0][::-1]] * len(state.readers)


@pytest.mark.slow
def test_custom_reward_term_is_optimized_for_either_sign():
    custom = {
        "custom_terms": {"zero": compute_topic_zero_share},
        "custom_pools": {"zero": retrieve_topic_zero},
    }
    overrides = {
        **RESPONSIVE_SETTINGS,
        **custom,
        "days": 1,
        "features": ("rank_zero", "estimated_relevance"),
    }
    models = [
        train(**overrides, reward={"zero": weight}, episodes=70, progress=False)
        for weight in (1, -1)
    ]
    maximized, minimized, greedy = (
        evaluate([*models, "Greedy"], 4, **overrides).groupby("policy", sort=False)["zero"].mean()
    )
    assert (
        isinstance(models[0], SearchLearner)
        and maximized > 1.2 * greedy
        and minimized < 0.8 * greedy
    )


@pytest.fixture(scope="module")
def random_formula():
    rng = np.random.default_rng(0)
    names = ("exposure", "estimated_relevance", "age")
    constants = Constants(-0.3, 0.8, 0.9, 1.0, 0.5, 0.4, 0.2, -1.0, 0.3, -0.5, 0.2, 0.7)
    return FormulaRanker(rng.random((4, 3), np.float32), np.float32(constants), names)


def test_feed_is_the_optimal_assignment_of_formula_values(random_formula):
    env, formula = make_unwrapped_env(**RESPONSIVE_SETTINGS, feed_size=4), random_formula.formula()
    obs, _ = env.reset(seed=0)
    for _ in range(30):
        obs, *_ = env.step(random_formula(obs))
    log_odds = formula["intercept"] + formula["estimate_weight"] * logit(
        feedgym.feature(obs, "estimated_relevance").clip(1e-9)
    )
    bonus = 0
    for name in random_formula.trained_on:
        offset = feedgym.feature(obs, name) - formula[name]["centre"]
        log_odds += formula["trust"] * formula[name]["response"] * offset
        bonus += formula[name]["linear"] * offset + formula[name]["square"] * offset**2
    bonus += formula["bend"] * bonus**2
    state = dict(zip(feedgym.READER_FEATURES, obs["readers"].T, strict=True))
    state |= dict(zip(feedgym.PLATFORM_FEATURES, obs["platform"], strict=True))
    scale = sum(formula[name] * (state[name] - 0.5) for name in Constants._fields[-4:])
    bonus *= np.exp(formula["scale"] + scale)[:, None]
    ranks = np.arange(1, 5)[:, None, None]
    values = expit(log_odds) * (1 + formula["coupling"] * bonus) / ranks + bonus / ranks**0.5
    action, rows = random_formula(obs), np.flatnonzero(obs["mask"].any(axis=1))
    assert len(rows) > 3
    for row in rows:
        valid_values = values[:, row, obs["mask"][row]]
        served = valid_values[np.arange(4), np.argsort(-action[row])[:4]].sum()
        assert served == pytest.approx(
            valid_values[linear_sum_assignment(valid_values, True)].sum(), abs=2e-3
        )


@pytest.mark.parametrize("features", [None, ("age", "followed", "estimated_relevance", "exposure")])
def test_results_are_invariant_to_feature_selection(random_formula, features):
    rewards, info = run_episode(
        make_unwrapped_env(**RESPONSIVE_SETTINGS, features=features), random_formula
    )
    assert_same_run(evaluate(random_formula, 1, **RESPONSIVE_SETTINGS).iloc[0], rewards, info)


@pytest.mark.parametrize("ranker", ["realistic-fair", "paper-fair"])
def test_missing_feature_error_names_the_feature(ranker):
    features = tuple(name for name in feedgym.FEATURES[:25] if name != "followers")
    with pytest.raises(ValueError, match="'followers'"):
        run_episode(make_unwrapped_env(**SMALL, features=features), load_ranker(ranker))


@pytest.mark.slow
def test_loaded_model_resumes_training_exactly(tmp_path):
    env = make_unwrapped_env(**RESPONSIVE_SETTINGS, identities=True)
    uninterrupted = SearchLearner(FormulaPolicy, env, population=4, seed=3).learn(11 * ROUND_COUNT)
    SearchLearner(FormulaPolicy, env, population=4, seed=3).learn(7 * ROUND_COUNT).save(
        tmp_path / "m"
    )
    resumed = SearchLearner.load(tmp_path / "m", env).learn(4 * ROUND_COUNT)
    save_ranker(resumed, tmp_path / "ranker")
    assert load_ranker(tmp_path / "ranker").formula() == uninterrupted.policy.as_ranker().formula()
    rewards, info = run_episode(env, lambda obs: resumed.predict(obs, deterministic=True)[0])
    assert_same_run(evaluate(uninterrupted, 1, **RESPONSIVE_SETTINGS).iloc[0], rewards, info)


def test_environment_without_feedback_is_rejected():
    with pytest.raises(ValueError, match="identities=True"):
        SearchLearner(FormulaPolicy, make_unwrapped_env(**RESPONSIVE_SETTINGS))
