"""Each child of a composite policy has its own state, and learns once from its own feedback."""

import dataclasses
import pickle

import gymnasium
import numpy as np
import pandas as pd
import pytest

import feedgym
from feedgym_baselines import (
    POLICIES,
    Boost,
    Policy,
    Switch,
    ab_test,
    evaluate,
    make_env,
    winners_and_losers,
)
from feedgym_baselines.evaluation.run import Run
from feedgym_baselines.experiments.split import Split
from tests.support import scenarios

SETTINGS = scenarios.SCENARIOS["realistic"] | {"days": 4}
LR = POLICIES["LR"]


class Learner(Policy):
    """Has no `reset`, and records all the feedback that it receives."""

    identities = True

    def __init__(self):
        self.counts, self.rounds, self.readers = np.zeros(24), [], set()

    def score(self, obs):
        return np.sin(self.counts[obs["creator_ids"]])

    def update(self, feedback):
        np.add.at(self.counts, feedback.creator, feedback.outcome + 1)
        self.rounds.append(int(feedback.round[0]))
        self.readers |= set(feedback.reader.tolist())


class WithOwnCall(Learner):
    def __call__(self, obs):
        return super().__call__(obs)


class Wrapper(Policy):
    identities = True

    def __init__(self):
        self.inner = Learner()

    def score(self, obs):
        return self.inner(obs)


class ForwardingWrapper(Wrapper):
    def update(self, feedback):
        self.inner.update(feedback)


LEARNER_TYPES = [Learner, WithOwnCall, Wrapper, ForwardingWrapper]


def run_to_end(policy):
    return Run(policy, feedgym.make_scenario(**SETTINGS), 0).simulate().policy


def get_learner(policy):
    return getattr(policy, "inner", policy)


@pytest.mark.slow
@pytest.mark.parametrize("learner_type", LEARNER_TYPES)
def test_arms_built_from_one_object_equal_arms_built_from_two(learner_type):
    def run_ab_test(control, treatment):
        return ab_test(control, Boost(treatment, 2, group=1), seeds=2, workers=1, **SETTINGS)

    shared = learner_type()
    pd.testing.assert_frame_equal(
        run_ab_test(shared, shared), run_ab_test(learner_type(), learner_type())
    )


@pytest.mark.parametrize("learner_type", LEARNER_TYPES)
def test_each_arm_learns_once_per_round_from_its_own_readers(learner_type):
    split = run_to_end(Split(learner_type(), learner_type(), 0.5, "reader"))
    for arm, learner in enumerate(map(get_learner, split.children)):
        assert learner.readers == set(np.flatnonzero(split.treated == arm))
        assert len(set(learner.rounds)) == len(learner.rounds) > 30


@pytest.mark.slow
@pytest.mark.parametrize("learner_type", LEARNER_TYPES)
def test_boost_factor_one_is_the_identity(learner_type):
    runs = evaluate([Boost(learner_type(), 1, group=1), learner_type(), Learner()], 1, **SETTINGS)
    assert runs["relevance"].nunique() == 1


@pytest.mark.parametrize("learner_type", LEARNER_TYPES)
def test_after_a_switch_the_same_learner_starts_without_data(learner_type):
    shared = learner_type()
    before, after = map(get_learner, run_to_end(Switch(shared, shared, 2)).children)
    assert max(before.rounds) < 20 == min(after.rounds)


def test_a_warm_switch_to_the_same_learner_equals_no_switch():
    shared = Learner()
    runs = evaluate([Switch(shared, shared, 2, warm=True), shared], 1, **SETTINGS)
    assert runs["relevance"].nunique() == 1


def test_a_learner_in_both_arms_and_in_a_hook_is_rejected():
    shared = Learner()
    settings = SETTINGS | {"custom_terms": {"updates": lambda state: len(shared.rounds)}}
    with pytest.raises(ValueError, match="give each child its own instance"):
        ab_test(shared, shared, seeds=2, workers=1, **settings)


@pytest.mark.slow
@pytest.mark.parametrize("calls_per_round", [1, 3])
def test_a_switch_counts_rounds_and_is_not_changed_by_other_runs(calls_per_round):
    policy = Switch("P", Boost(Switch("FairCo", "RC", day=3), 2, group=1), day=2)
    expected, env = evaluate(policy, [3], **SETTINGS).iloc[0], make_env(policy, **SETTINGS)

    def compute_action(obs):
        evaluate(policy, 1, **SETTINGS | {"rounds_per_day": 3}) if policy.round == 5 else None
        return [policy(obs) for _ in range(calls_per_round)][-1]

    make_env(policy, **SETTINGS | {"rounds_per_day": 5})
    for each in (env, gymnasium.make(env.spec)):
        scenarios.assert_same_run(expected, *scenarios.run_episode(each, compute_action, seed=3))
    copy = pickle.loads(pickle.dumps(env))
    scenarios.assert_same_run(expected, *scenarios.run_episode(copy, copy.policy, seed=3))


def test_a_switch_rejects_an_environment_that_does_not_set_its_round():
    policy = Switch("P", "RC", day=2)
    env = scenarios.make_unwrapped_env(scenario=make_env(policy, **SETTINGS).scenario)
    with pytest.raises(ValueError, match=r"made with make_env\(policy\)"):
        scenarios.run_episode(env, policy)


@dataclasses.dataclass
class RandomPreferences(Policy):
    """Every `stream` gives the same distribution of feeds."""

    stream: int
    identities, features = True, ()

    def reset(self, seed):
        self.preference = np.random.default_rng([seed, self.stream]).random(100)

    def score(self, obs):
        return self.preference[obs["creator_ids"]]


@pytest.mark.slow
def test_a_policys_own_randomness_is_not_reported_as_an_effect():
    policies = RandomPreferences(1), RandomPreferences(2)
    table = winners_and_losers(*policies, by="user", workers=1, **scenarios.SMALL | {"days": 6})
    assert (table["verdict"] != "unclear").mean() <= 0.02


def test_a_field_set_as_a_class_attribute_is_applied_or_rejected():
    class Undecorated(LR):
        topic = 5.0

    @dataclasses.dataclass
    class Unannotated(LR):
        topic = 5.0

    @dataclasses.dataclass
    class Topical(LR):
        topic: float = 5.0

    for policy in (Undecorated(), Unannotated()):
        with pytest.raises(ValueError, match=r"@dataclass.*topic: float = 5\.0"):
            evaluate(policy, 1, **SETTINGS)
        with pytest.raises(ValueError, match="@dataclass"):
            scenarios.run_episode(scenarios.make_unwrapped_env(**SETTINGS), policy)
    relevance = evaluate([Topical(), LR(topic=5.0), LR()], 1, **SETTINGS)["relevance"]
    assert relevance[0] == relevance[1] != relevance[2]
