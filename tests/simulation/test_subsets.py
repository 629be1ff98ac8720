"""Metrics of a period or a subset of users, compared with counts from the impression log."""

import copy

import numpy as np
import pytest
from scipy.stats import spearmanr

import feedgym
from feedgym.engine.stages.warm_up import reset_accumulators
from feedgym.simulation import dataframes, subsets
from feedgym.simulation.builder import SimulationBuilder
from feedgym.simulation.episode import Simulation
from tests.support import scenarios
from tests.support.oracle import compute_gini

CHURN = scenarios.SCENARIOS["realistic"] | {"dormancy_threshold": 0.5, "days": 6}
TURNOVER = CHURN | {"newcomer_share": 0.3, "joining_days": 3, "lifetime_days": 3}


def start_simulation(settings, seed=0):
    scenario = feedgym.make_scenario(**settings, record_impressions=True)
    return Simulation(SimulationBuilder(scenario), np.random.default_rng(seed))


def run_rounds(simulation, rounds):
    """Rank by recency, which reads no counters, and leave some slots empty."""
    for _ in range(rounds):
        simulation.begin_round()
        items = simulation.get_candidates()
        simulation.serve(np.where(items % 3 == 0, -np.inf, items).astype(np.float32))
        simulation.finish_round()
    return simulation


@pytest.mark.parametrize("settings", [CHURN, TURNOVER | {"warm_up_days": 1}])
def test_full_period_and_all_users_give_the_episode_metrics(settings):
    simulation = start_simulation(settings)
    period, all_users = subsets.Period(simulation), np.ones(24, bool)
    expected = run_rounds(simulation, 60).compute_metrics()
    assert period.get_subset().compute_metrics() == pytest.approx(expected)
    actual = subsets.measure_readers(simulation, all_users)
    actual |= subsets.measure_creators(simulation, all_users)
    assert actual == pytest.approx({name: expected[name] for name in actual})
    assert simulation.compute_metrics() == expected


@pytest.mark.parametrize("seed", range(3))
def test_period_equals_a_run_with_counters_reset_at_its_start(seed):
    simulation = run_rounds(
        start_simulation(CHURN | {"pools": {"underexposed": 0}}, seed), 30
    )  # that pool reads counters
    period, restarted = subsets.Period(simulation), copy.deepcopy(simulation)
    reset_accumulators(restarted.state)
    run_rounds(simulation, 20)
    subset, expected = period.get_subset(), run_rounds(restarted, 20)
    assert subset.compute_metrics() == pytest.approx(expected.compute_metrics())
    assert subset.compute_metrics() != pytest.approx(simulation.compute_metrics())
    for counter in ("feeds", "empty_slots", "empty_exposure", "later_impressions"):
        assert subset.state.totals[counter] == pytest.approx(expected.state.totals[counter])


def test_period_metrics_cover_only_its_items_and_creators():
    simulation = run_rounds(start_simulation(TURNOVER), 40)
    period, before = subsets.Period(simulation), dataframes.export_users(simulation)
    live = dataframes.export_contents(simulation).query("live")["content"].min()
    run_rounds(simulation, 20)
    metrics, users = period.get_subset().compute_metrics(), dataframes.export_users(simulation)
    impressions = dataframes.export_impressions(simulation).query("round >= 40")
    contents = dataframes.export_contents(simulation).query(f"content >= {live}")
    impression_counts = [(impressions["content"] == id_).sum() for id_ in contents["content"]]
    impression_counts += [0] * (users["unwritten"] - before["unwritten"])[~before["left"]].sum()
    assert metrics["content_gini"] == pytest.approx(compute_gini(impression_counts))
    assert metrics["content_coverage"] == pytest.approx(np.mean(np.array(impression_counts) > 0))

    churned = before["left"] & ~users["user"].isin(contents["creator"])
    creators = users[(users["contents"] > 0) & ~churned]["user"]
    assert len(creators) < (users["contents"] > 0).sum()
    impression_counts = [(impressions["creator"] == id_).sum() for id_ in creators]
    assert metrics["creator_gini"] == pytest.approx(compute_gini(impression_counts))
    expired = contents[~contents["live"]]
    rho = spearmanr(expired["early_reactions"], expired["later_impressions"]).statistic
    assert metrics["reinforcement"] == pytest.approx(rho)


def test_reader_and_creator_subset_metrics_match_the_impression_log():
    simulation, selected = run_rounds(start_simulation(scenarios.DENSE), 30), np.arange(24) % 3 == 0
    impressions, contents = (
        dataframes.export_impressions(simulation),
        dataframes.export_contents(simulation),
    )
    read_items = impressions[selected[impressions["reader"]]].merge(contents[["content", "topic"]])
    shares = read_items.groupby("reader")["topic"].value_counts(normalize=True)
    diversity = 1 - (shares**2).groupby("reader").sum()
    readers = subsets.measure_readers(simulation, selected)
    assert readers["topic_diversity"] == pytest.approx(diversity.mean())
    weighted = (read_items["relevance"] / np.log2(read_items["position"] + 1)).sum()
    feeds = subsets.get_user_totals(simulation)["feeds"][selected].sum()
    max_weight = (1 / np.log2(np.arange(2, 6))).sum()
    assert readers["relevance"] == pytest.approx(weighted / max_weight / feeds)

    selected_items, creators = (
        contents[selected[contents["creator"]]],
        subsets.measure_creators(simulation, selected),
    )
    assert creators["content_gini"] == pytest.approx(compute_gini(selected_items["impressions"]))
    impression_counts = selected_items.groupby("creator")["impressions"].sum()
    assert creators["creator_gini"] == pytest.approx(compute_gini(impression_counts))


def test_reseeding_dynamics_keeps_the_population():
    first, second = start_simulation(CHURN), start_simulation(CHURN)
    subsets.reseed_dynamics(second, 1)
    assert dataframes.export_users(first).equals(dataframes.export_users(second))
    assert run_rounds(first, 10).compute_metrics() != run_rounds(second, 10).compute_metrics()
