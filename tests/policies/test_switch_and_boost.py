"""The composite policies Switch and Boost."""

import random

import numpy as np
import pandas as pd
import pytest

import feedgym
from feedgym_baselines import Policy, evaluate, impression_log, make_env
from feedgym_baselines.evaluation.run import Run
from feedgym_baselines.policies.composite.boost import Boost
from feedgym_baselines.policies.composite.switch import Switch
from tests.support import scenarios

SETTINGS = scenarios.SCENARIOS["realistic"] | {"days": 4}


class Learner(Policy):
    """Retrieves, learns, and draws from a global generator."""

    features = ()

    def reset(self, seed):
        self.rounds, self.impression_counts, self.noise = [], np.zeros(24), random.random()

    def retrieve(self, state):
        self.impression_counts[0] += 1
        return state.live[-6:]

    def score(self, obs):
        return -self.impression_counts[obs["creator_ids"]] * np.cos(
            obs["item_ids"] * random.random()
        )

    def update(self, feedback):
        self.rounds.append(int(feedback.round[0]))
        np.add.at(self.impression_counts, feedback.creator, 1)


def evaluate_daily(policy, **settings):
    table = evaluate(policy, [3], period_days=1, workers=1, **SETTINGS | settings)
    return table.drop(columns=["policy", "fallback_share"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "after"),
    [("P", "FairCo"), ("UCF", "Greedy"), (Learner(), Learner()), ("Random", Learner())],
)
def test_rounds_before_the_switch_equal_the_first_policy(before, after):
    switched, alone = evaluate_daily(Switch(before, after, day=2)), evaluate_daily(before)
    pd.testing.assert_frame_equal(switched[:2], alone[:2], check_exact=True)
    assert (switched["relevance"][2:] != alone["relevance"][2:]).all()


def test_rounds_after_the_switch_use_the_second_policy():
    nested = Switch("P", Switch("RC", "P", day=3), day=1)
    log = impression_log(nested, **SETTINGS)
    newest_first = log.groupby(["round", "reader"])["content"].is_monotonic_decreasing
    assert newest_first.groupby(lambda feed: feed[0] // 10).all().tolist() == [0, 1, 1, 0]
    pd.testing.assert_frame_equal(
        evaluate_daily(Switch("LR", "LR", day=2)), evaluate_daily("LR"), check_exact=True
    )


@pytest.mark.parametrize("warm", [False, True])
def test_each_child_learns_only_from_its_own_rounds_unless_warm(warm):
    run = Run(
        Switch(Learner(), Learner(), 2, warm=warm), feedgym.make_scenario(**SETTINGS), 0
    ).simulate()
    before, after = (part.rounds for part in run.policy.children)
    assert before[-1] == 19 and after == before * warm + list(range(20, 40))


def test_a_switch_in_a_step_loop_equals_evaluate():
    policy = Switch("P", "FairCo", day=2)
    env = make_env(policy, **SETTINGS)
    obs, info = env.reset(seed=3)
    for _ in range(40):
        obs, *_, info = env.step(policy(obs))
    assert info["relevance"] == evaluate(policy, [3], **SETTINGS)["relevance"][0]


@pytest.mark.parametrize("factor", [0.4, 1, 2])
def test_a_boost_divides_the_rank(factor):
    policy = Boost(lambda obs: -feedgym.feature(obs, "age"), factor, group=1)
    checked = []

    def check_ranking(obs, scores):
        for row in np.flatnonzero(obs["mask"].any(axis=1)):
            valid = np.flatnonzero(obs["mask"][row])
            base_order = sorted(valid, key=lambda column: feedgym.feature(obs, "age")[row, column])
            is_boosted = {column: obs["creator_groups"][row, column] == 1 for column in valid}
            sort_keys = {
                column: (rank / factor, 1 - factor) if is_boosted[column] else (rank, 0)
                for rank, column in enumerate(base_order, 1)
            }
            expected = sorted(
                valid, key=lambda column: (round(sort_keys[column][0], 6), sort_keys[column][1])
            )
            checked.append(sorted(valid, key=lambda column: -scores[row, column]) == expected)

    Run(policy, feedgym.make_scenario(**SETTINGS), 0).simulate(20, after_scoring=check_ranking)
    assert len(checked) > 50 and all(checked)


def test_boost_resolves_external_group_labels_and_user_ids():
    graph, settings = scenarios.make_named_digraph(), scenarios.SCENARIOS["directed"]
    members = [user for user, group in graph.nodes(data="group") if group == "b"]
    by_group = impression_log(Boost("FP", 0, group="b"), **settings)
    assert set(by_group["creator"]).isdisjoint(members) and len(by_group) > 100
    assert by_group.equals(impression_log(Boost("FP", 0, creators=members), **settings))


@pytest.mark.parametrize(
    ("create_policy", "message"),
    [
        (lambda: Switch("P", "F", day=4), "day=4 is out of range"),
        (lambda: Switch("P", "F", day=1.5), "day must be an int"),
        (lambda: Switch("P", "F", day=1, warm=True), "warm can have no effect"),
        (lambda: Switch("P", Switch("F", "P", day=1), day=2), "must switch later than day=2"),
        (lambda: Boost("P", -1, group=0), "factor must be"),
        (lambda: Boost("P", 2), "either group or creators"),
        (lambda: Boost("P", 2, group="0"), "no group '0'; it has 0, 1, 2"),
        (lambda: Boost("P", 2, creators=[24]), "no creator 24"),
    ],
)
def test_invalid_arguments_are_rejected(create_policy, message):
    with pytest.raises(ValueError, match=message):
        evaluate(create_policy(), 1, **SETTINGS)
