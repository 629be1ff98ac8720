"""`train`: credit, constraints, validation and resuming."""

import tempfile

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from feedgym import metrics
from feedgym_baselines import PAPER_POLICIES, evaluate
from feedgym_training import RankerPolicy, SlotLearner, load_ranker, seeds, train
from feedgym_training.algorithms import credit_assignment
from tests.support.scenarios import SMALL, make_unwrapped_env

pytestmark = pytest.mark.torch

FAIR_REWARD = {"relevance": 1.0, "creator_gini": -1.0}
MEDIUM_SETTINGS = {"n_users": 200, "activity": 0.1, "days": 5}
FAST_OPTIONS = {**SMALL, "reward": FAIR_REWARD, "validation_seeds": 1, "progress": False}


def have_equal_weights(first, second):
    first_arrays, second_arrays = (
        model.policy.as_ranker().get_arrays() for model in (first, second)
    )
    return all(np.array_equal(first_arrays[name], second_arrays[name]) for name in first_arrays)


def test_unsmoothed_gini_gradient_matches_finite_differences(monkeypatch):
    monkeypatch.setattr(credit_assignment, "GINI_SMOOTHING", 1e-6)
    impressions = np.random.default_rng(0).lognormal(size=400)
    differences = [
        metrics.gini(impressions + 1e-6 * unit_vector) - metrics.gini(impressions)
        for unit_vector in np.eye(400)
    ]
    gradient = credit_assignment.compute_gini_gradient(impressions, impressions)
    assert gradient == pytest.approx(
        np.array(differences) / 1e-6, abs=0.01 * np.abs(gradient).max()
    )


@pytest.mark.slow
@pytest.mark.parametrize("term", credit_assignment.CREDIT_FUNCTIONS)
def test_each_credit_function_optimizes_its_metric(term):
    settings = {**MEDIUM_SETTINGS, "preset": "realistic"}
    results = []
    for weight in (1.0, -1.0):
        env = make_unwrapped_env(**settings, reward={term: weight})
        model = SlotLearner(RankerPolicy, env, gradient_steps=60, batch_size=256, seed=0).learn(1)
        results.append(evaluate(model, 1, **settings)[term].item())
    assert results[0] > results[1] + 0.03


@pytest.mark.slow
def test_training_dominates_paper_policies_and_writes_no_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    model = train(**MEDIUM_SETTINGS, reward=FAIR_REWARD, episodes=3, progress=False)
    means = evaluate([model, *PAPER_POLICIES], 2, **MEDIUM_SETTINGS).groupby("policy").mean()
    assert means["relevance"].idxmax() == means["creator_gini"].idxmin() == "learned"
    assert not list(tmp_path.glob("SB3*")) and not [p for p in tmp_path.rglob("*") if p.is_file()]
    model.save("model")
    assert have_equal_weights(model, SlotLearner.load("model"))


@pytest.mark.slow
@pytest.mark.parametrize(("recipe", "episodes"), [("slots", 8), ("search", 82)])
def test_constraint_is_satisfied_on_validation_seeds(recipe, episodes):
    options = {**MEDIUM_SETTINGS, "preset": "realistic"}
    train_options = {
        "recipe": recipe,
        "episodes": episodes,
        "validation_seeds": 1,
        "progress": False,
    }
    model = train(**options, **train_options, at_most={"creator_gini": 0.3})
    runs = evaluate([model, "Greedy", "Random"], seeds.get_validation_seeds(1), **options)
    means = runs.groupby("policy").mean()
    assert means["creator_gini"]["learned"] <= 0.3 < means["creator_gini"]["Greedy"]
    assert means["relevance"]["learned"] > 1.5 * means["relevance"]["Random"]


def test_infeasible_constraint_warns():
    with pytest.warns(UserWarning, match="no checkpoint satisfied at_most and at_least.*relevance"):
        train(**FAST_OPTIONS, at_least={"relevance": 0.99}, episodes=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "learner"),
    [
        ({}, "SlotLearner"),
        ({"reward": {"topic_diversity": 1}}, "SearchLearner"),
        ({"preset": "realistic"}, "SearchLearner"),
    ],
)
def test_default_recipe_depends_on_scenario_and_reward(overrides, learner):
    assert type(train(**FAST_OPTIONS | overrides, episodes=1)).__name__ == learner


@pytest.mark.slow
def test_ppo_recipe_learns_with_a_custom_term():
    terms = {"custom_terms": {"rounds": lambda state: 0.0}, "reward": {"relevance": 1, "rounds": 1}}
    model = train(**FAST_OPTIONS | terms, episodes=8, recipe="ppo")
    learned, random = evaluate([model, "Random"], 1, **SMALL)["relevance"]
    assert type(model).__name__ == "PPO" and learned > random + 0.03


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["slots", "ppo"])
def test_resumed_run_equals_uninterrupted_run(tmp_path, recipe):
    options = {**FAST_OPTIONS, "recipe": recipe, "at_most": {"content_gini": 0.99}, "seed": 5}
    uninterrupted = train(**options, episodes=5)
    train(**options, episodes=4, out=tmp_path)
    resumed = train(**options, episodes=5, out=tmp_path, resume=True)
    assert (
        have_equal_weights(uninterrupted, resumed)
        and uninterrupted.policy.about == resumed.policy.about
    )

    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    steps = [event.step for event in events.Scalars("visibility/creator_gini")]
    assert steps == [48, 96, 144, 192, 240]
    best = max(event.value for event in events.Scalars("validation/mean_reward"))
    best_runs = evaluate(
        [resumed, load_ranker(tmp_path)], seeds.get_validation_seeds(1), **SMALL, reward=FAIR_REWARD
    )
    assert best_runs["mean_reward"].tolist() == pytest.approx([best, best])


@pytest.mark.slow
@pytest.mark.parametrize(("recipe", "stop_episode"), [("slots", 3), ("search", 1), ("search", 19)])
def test_interruption_between_validations_does_not_affect_the_result(
    tmp_path, monkeypatch, recipe, stop_episode
):
    """The interrupted run's validation is stubbed to be best, so retaining it would fail."""
    options = {**FAST_OPTIONS, "recipe": recipe, "preset": "realistic", "days": 1}
    last_episode = 4 if recipe == "slots" else 35
    uninterrupted = train(**options, episodes=last_episode)
    best_metrics = uninterrupted.policy.about["validation"] | {"mean_reward": 9.0}
    with monkeypatch.context() as patch:
        patch.setattr("feedgym_training.training_loop._Trainer._evaluate", lambda _: best_metrics)
        train(**options, episodes=stop_episode, out=tmp_path)
    resumed = train(**options, episodes=last_episode, out=tmp_path, resume=True)
    assert (
        have_equal_weights(uninterrupted, resumed)
        and uninterrupted.policy.about == resumed.policy.about
    )


@pytest.mark.slow
def test_resume_rejects_a_changed_user_function(tmp_path):
    config = {"slots": 1}

    def examine_top_slots(feeds, rng):
        return np.broadcast_to(np.arange(10) < config["slots"], feeds.contents.shape)

    options = {
        **FAST_OPTIONS,
        "preset": "realistic",
        "attention": examine_top_slots,
        "out": tmp_path,
    }
    train(**options, episodes=1)
    train(**options, episodes=2, resume=True)
    config["slots"] = 2
    with pytest.raises(ValueError, match="no longer reproduce its stored results"):
        train(**options, episodes=3, resume=True)


def test_existing_run_is_not_overwritten(tmp_path):
    train(**FAST_OPTIONS, episodes=1, out=tmp_path / "run")
    before = (tmp_path / "run" / "ranker.safetensors").read_bytes()
    for changes, message in [
        ({}, "already contains a run"),
        ({"resume": True, "seed": 1}, "seed was 0 and is now 1"),
        ({"resume": True, "window": 9}, "window was 12"),
        ({"resume": True, "out": tmp_path}, "choose a new directory"),
    ]:
        with pytest.raises(ValueError, match=message):
            train(**{**FAST_OPTIONS, "episodes": 2, "out": tmp_path / "run", **changes})
    assert (tmp_path / "run" / "ranker.safetensors").read_bytes() == before


@pytest.mark.slow
@pytest.mark.parametrize("overrides", [{"n_users": 1}, {"n_users": 3, "feed_size": 50}])
@pytest.mark.parametrize(("recipe", "episodes"), [("slots", 1), ("search", 19)])
def test_training_succeeds_with_few_or_no_feeds(overrides, recipe, episodes):
    model = train(**FAST_OPTIONS | overrides, preset="realistic", recipe=recipe, episodes=episodes)
    assert all(np.isfinite(array).all() for array in model.policy.as_ranker().get_arrays().values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"episodes": 0}, "episodes"),
        ({"seed": -1}, "seed"),
        ({"n_user": 3}, "did you mean 'n_users'"),
        ({"recipe": "slot"}, "did you mean 'slots'"),
        ({"at_most": {"creator_gin": 0.3}}, "did you mean 'creator_gini'"),
        ({"at_most": 0.3}, "at_most must map"),
        ({"at_most": {"creator_gini": float("nan")}}, "finite"),
        ({"at_most": {"relevance": 0.2}, "at_least": {"relevance": 0.3}}, "0.3 exceeds at_most"),
        ({"reward": {"relevance": 0}}, "requires a nonzero weight"),
        ({"reward": {"engagement": 1}}, "does not depend on the ranking"),
        (
            {"reward": {"topic_diversity": 1}, "recipe": "slots"},
            "no per-slot credit is defined for topic_diversity",
        ),
    ],
)
def test_invalid_options_are_rejected_before_writing(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        train(**FAST_OPTIONS | options, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
