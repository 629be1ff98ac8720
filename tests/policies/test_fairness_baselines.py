"""The fairness baselines against their formulas, computed from the exported tables."""

import numpy as np
import pytest
from scipy.stats import chisquare

import feedgym
from feedgym_baselines import evaluate, make_policy
from feedgym_baselines.policies.builtin.fairness import MEASURES
from tests.support.scenarios import SMALL, make_unwrapped_env

FAMILIES = ("FairCo", "FrankWolfe", "ExposurePenalty")


@pytest.fixture(scope="module")
def sample():
    """An observation, its candidates' relevance and creator impressions, and the creator mean."""
    env, policy = make_unwrapped_env(**SMALL), make_policy("FP")
    obs, _ = env.reset(seed=0)
    for _ in range(30):
        obs, *_ = env.step(policy(obs))
    impressions = env.creators().set_index("creator")["impressions"]
    creators = env.contents()["creator"].to_numpy()[env.candidate_ids[obs["mask"]]]
    relevance = feedgym.feature(obs, "estimated_relevance")[obs["mask"]]
    return obs, relevance, impressions[creators].to_numpy(), impressions.mean()


def test_fairco_adds_the_exposure_deficit_up_to_a_constant(sample):
    obs, relevance, impressions, _ = sample
    scores = make_policy("FairCo", strength=0.02).score(obs)[obs["mask"]]
    assert np.ptp(scores - (relevance + 0.02 * (impressions.max() - impressions))) < 1e-3


@pytest.mark.parametrize("power", [0, 0.5, -2])
def test_frank_wolfe_adds_the_gradient_of_its_welfare(sample, power):
    obs, relevance, impressions, mean = sample

    def compute_welfare(exposure):
        return (0.3 + exposure) ** power / power if power else np.log(0.3 + exposure)

    gradient = (
        compute_welfare(impressions / mean + 1e-6) - compute_welfare(impressions / mean - 1e-6)
    ) / 2e-6
    scores = make_policy("FrankWolfe", strength=2, power=power, offset=0.3).score(obs)
    assert scores[obs["mask"]] == pytest.approx(relevance + 2 * gradient, rel=1e-4)


def test_exposure_penalty_subtracts_a_tanh(sample):
    obs, relevance, impressions, mean = sample
    scores = make_policy("ExposurePenalty", strength=0.5, width=2).score(obs)[obs["mask"]]
    assert scores == pytest.approx(
        relevance - 0.5 * np.tanh((impressions / mean - 1) / 2), abs=1e-5
    )


def test_greedy_draws_its_top_slot_in_proportion_to_a_power_of_relevance(sample):
    obs = sample[0]
    policy, valid = make_policy("Greedy", strength=2), obs["mask"][0]
    top_counts = np.bincount([policy(obs)[0].argmax() for _ in range(2000)], minlength=len(valid))
    odds = np.sqrt(feedgym.feature(obs, "estimated_relevance")[0, valid].astype(float))
    assert chisquare(top_counts[valid], 2000 * odds / odds.sum()).pvalue > 0.001


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_strength_trades_relevance_for_equality_and_zero_is_greedy(family):
    policies = [make_policy(family, strength=strength) for strength in (0, 0.2, 5)]
    greedy, *runs = evaluate(["Greedy", *policies], 1, n_users=200, days=5).itertuples()
    assert (runs[0].relevance, runs[0].creator_gini) == (greedy.relevance, greedy.creator_gini)
    assert runs[0].relevance > runs[1].relevance > runs[2].relevance
    assert runs[0].creator_gini > max(runs[1].creator_gini, runs[2].creator_gini)


@pytest.mark.parametrize("family", ["Greedy", *FAMILIES])
@pytest.mark.parametrize("strength", [-1, float("nan"), "1"])
def test_an_invalid_strength_is_rejected(family, strength):
    with pytest.raises(ValueError, match="strength"):
        make_policy(family, strength=strength)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("keep", "order"), [(0, 0), (2, 0), (1, 1), (3, 0.3), (99, 1)])
def test_keep_and_order_determine_the_feed(sample, family, keep, order):
    obs = sample[0]
    relevance = feedgym.feature(obs, "estimated_relevance")
    bonus = make_policy(family).score(obs) - relevance
    action = make_policy(family, keep=keep, order=order)(obs)
    for row in np.flatnonzero(obs["mask"].any(axis=1)):
        valid, relevances, bonuses = np.flatnonzero(obs["mask"][row]), relevance[row], bonus[row]
        kept = sorted(valid, key=lambda column: -relevances[column])[: min(keep, 10)]
        rest = sorted(
            set(valid) - set(kept), key=lambda column: -relevances[column] - bonuses[column]
        )
        selected = sorted(rest[: 10 - len(kept)])
        selected.sort(key=lambda column: -relevances[column] - order * bonuses[column])
        assert np.argsort(-action[row])[: len(kept + selected)].tolist() == kept + selected


@pytest.mark.slow
def test_order_zero_preserves_gini_and_weighted_exposure_lowers_weighted_gini():
    by_relevance = [make_policy("FairCo", order=0, measure=measure) for measure in MEASURES[::2]]
    runs = evaluate(["FairCo", *by_relevance], 1, n_users=200, activity=0.2, days=10)
    plain, ordered, weighted = runs.itertuples()
    assert ordered.relevance > plain.relevance
    assert ordered.creator_gini == pytest.approx(plain.creator_gini, abs=0.01)
    assert weighted.weighted_creator_gini < 0.8 * ordered.weighted_creator_gini


@pytest.mark.parametrize(
    "parameters", [{"keep": 1.5}, {"keep": -1}, {"order": 2}, {"measure": "age"}]
)
def test_an_invalid_keep_order_or_measure_is_rejected(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        make_policy("FairCo", **parameters)
