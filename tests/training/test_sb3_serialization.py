"""Stable-Baselines3's save, load, get_parameters and set_parameters, for every exported class."""

import copy
from pathlib import Path

import pytest
import torch
from stable_baselines3 import PPO

from feedgym_training import (
    FormulaPolicy,
    RankerPolicy,
    SearchLearner,
    SlotLearner,
    load_ranker,
    train,
)
from tests.support.scenarios import make_unwrapped_env

pytestmark = pytest.mark.torch

# Saved by version 0.2.1 at SETTINGS. Each safetensors file contains the ranker of the same model.
RELEASED = Path(__file__).parents[1] / "fixtures" / "sb3_models_v1"
FEATURES = ("estimated_relevance", "exposure", "age")
SETTINGS = {"preset": "realistic", "n_users": 50, "activity": 0.2, "days": 1, "feed_size": 3}
ROUND_COUNT = 24


def make_env(features=FEATURES):
    return make_unwrapped_env(**SETTINGS, identities=True, features=features)


def make_search_learner(features=FEATURES, population=4):
    return SearchLearner(FormulaPolicy, make_env(features), population=population, seed=0)


def make_slot_learner():
    options = {"gradient_steps": 5, "batch_size": 32, "policy_kwargs": {"net_arch": [4]}}
    return SlotLearner(RankerPolicy, make_env(), **options)


def make_ppo():
    return PPO(RankerPolicy, make_env(), n_steps=ROUND_COUNT, batch_size=ROUND_COUNT, n_epochs=1)


def describe_ranker(ranker):
    return ranker.trained_on, {name: array.tolist() for name, array in ranker.get_arrays().items()}


def describe_model(model):
    return describe_ranker(model.policy.as_ranker())


@pytest.fixture(scope="module")
def search_learner():
    return make_search_learner().learn(7 * ROUND_COUNT)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make_model", "episode_count"),
    [(make_search_learner, 7), (make_slot_learner, 1), (make_ppo, 1)],
)
def test_every_load_method_restores_the_trained_ranker(tmp_path, make_model, episode_count):
    model = make_model().learn(episode_count * ROUND_COUNT)
    expected = describe_model(model)
    model.save(tmp_path / "model.zip")
    model.policy.save(tmp_path / "policy.pt")
    assert describe_model(type(model).load(tmp_path / "model.zip")) == expected
    assert describe_ranker(type(model.policy).load(tmp_path / "policy.pt").as_ranker()) == expected
    for source in (tmp_path / "model.zip", model.get_parameters()):
        target = make_model()
        assert describe_model(target) != expected
        target.set_parameters(source)
        assert describe_model(target) == expected
    target = make_model()
    target.policy.load_state_dict(model.policy.state_dict())
    assert describe_model(target) == expected
    with pytest.raises(ValueError, match="Names of parameters do not match"):
        target.set_parameters({})


def test_search_continues_from_set_parameters(search_learner):
    target, source_before = make_search_learner(), describe_model(search_learner)
    target.set_parameters(search_learner.get_parameters())
    expected = describe_model(make_search_learner().learn(10 * ROUND_COUNT))
    assert describe_model(target.learn(3 * ROUND_COUNT)) == expected != source_before
    assert describe_model(search_learner) == source_before


def test_policy_parameters_alone_predict_but_do_not_resume(search_learner):
    parameters, target = copy.deepcopy(search_learner.policy.state_dict()), make_search_learner()
    parameters["weights.age"] = torch.tensor([1.0, 2.0, 3.0, 4.0])
    target.set_parameters({"policy": parameters}, exact_match=False)
    expected = {"response": 1, "centre": 2, "linear": 3, "square": 4}
    assert target.policy.as_ranker().formula()["age"] == expected
    with pytest.raises(ValueError, match="'policy' and 'search' disagree"):
        target.learn(ROUND_COUNT)


def test_formula_policy_loads_from_a_vector(search_learner):
    target = make_search_learner()
    target.policy.load_from_vector(search_learner.policy.parameters_to_vector())
    assert describe_model(target) == describe_model(search_learner)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ("estimated_relevance", "exposure", "followed")}, "weights.followed"),
        ({"features": FEATURES[::-1]}, "has feature_names="),
        ({"population": 8}, "has population=4, and this model has population=8"),
    ],
)
def test_incompatible_parameters_change_nothing(search_learner, options, message):
    target = make_search_learner(**options)
    expected = describe_model(target)
    with pytest.raises(RuntimeError, match=message):
        target.set_parameters(search_learner.get_parameters())
    assert describe_model(target) == expected


@pytest.mark.parametrize("recipe", ["search", "slots"])
def test_saved_model_keeps_its_training_metadata(tmp_path, recipe):
    model = train(**SETTINGS, recipe=recipe, episodes=1, validation_seeds=1, progress=False)
    model.save(tmp_path / "model.zip")
    model.policy.save(tmp_path / "policy.pt")
    assert type(model).load(tmp_path / "model.zip").policy.about == model.policy.about
    assert type(model.policy).load(tmp_path / "policy.pt").about["run"]["recipe"] == recipe


@pytest.mark.parametrize(
    ("name", "make_model"),
    [("search_learner", make_search_learner), ("slot_learner", make_slot_learner)],
)
def test_released_archive_loads(tmp_path, name, make_model):
    expected = describe_ranker(load_ranker(RELEASED / f"{name}.safetensors"))
    target = make_model()
    target.set_parameters(RELEASED / f"{name}.zip")
    assert describe_model(target) == expected
    type(target).load(RELEASED / f"{name}.zip").save(tmp_path / "model.zip")
    loaded = type(target).load(tmp_path / "model.zip", make_env())
    assert describe_model(loaded) == expected
    assert describe_model(loaded.learn(3 * ROUND_COUNT)) != expected


def test_released_policy_files_load_or_raise():
    expected = describe_ranker(load_ranker(RELEASED / "slot_learner.safetensors"))
    assert describe_ranker(RankerPolicy.load(RELEASED / "ranker_policy.pt").as_ranker()) == expected
    with pytest.raises(ValueError, match="contains no formula"):
        FormulaPolicy.load(RELEASED / "formula_policy.pt")


def test_mismatched_policy_class_is_rejected():
    with pytest.raises(ValueError, match="policy must be FormulaPolicy, not RankerPolicy"):
        SearchLearner(RankerPolicy, make_env())
    with pytest.raises(ValueError, match="FormulaPolicy is for SearchLearner"):
        PPO(FormulaPolicy, make_env(), n_steps=ROUND_COUNT, batch_size=ROUND_COUNT)
