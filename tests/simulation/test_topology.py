"""Generated graphs, compared with NetworkX and theory, and user-supplied graphs."""

import random

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from feedgym import Settings, make_scenario
from feedgym_baselines import evaluate, make_policy
from tests.support.oracle import compute_gini
from tests.support.scenarios import (
    make_dense_settings,
    make_named_digraph,
    make_unwrapped_env,
    run_episode,
)

GRAPH_SETTINGS = make_dense_settings("attachments")


def start_env(seed=0, **settings):
    env = make_unwrapped_env(days=1, **settings)
    env.reset(seed=seed)
    return env


def sample_degrees(seed_count, **settings):
    return np.array(
        [start_env(seed, **settings).users()["followers"] for seed in range(seed_count)]
    )


@pytest.mark.parametrize("topology", ["barabasi_albert", "erdos_renyi"])
def test_generated_follows_are_mutual_without_loops_or_repeats(topology):
    env = start_env(topology=topology, n_users=300)
    graph = env.graph()
    assert nx.reciprocity(graph) == 1
    assert nx.number_of_selfloops(graph) == 0
    assert graph.number_of_edges() == env.users()["following"].sum()


def test_barabasi_albert_degrees_match_networkx():
    actual = sample_degrees(4)
    expected = np.array(
        [[d for _, d in nx.barabasi_albert_graph(1000, 10, seed).degree] for seed in range(4)]
    )
    assert actual.sum(axis=1).tolist() == expected.sum(axis=1).tolist()
    assert stats.ks_2samp(actual.ravel(), expected.ravel()).pvalue > 0.001
    assert actual[:, :30].mean() == pytest.approx(expected[:, :30].mean(), rel=0.05)  # the hubs
    assert (actual == 10).mean() == pytest.approx(2 / (10 + 2), abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("n_users", [100, 1000])
def test_erdos_renyi_degrees_are_binomial_with_mean_20(n_users):
    actual = sample_degrees(5000 // n_users, topology="erdos_renyi", n_users=n_users)
    binomial = stats.binom(n_users - 1, 20 / n_users)
    assert actual.mean() == pytest.approx(binomial.mean(), rel=0.02)
    assert actual.var() == pytest.approx(binomial.var(), rel=0.08)


@pytest.mark.slow
def test_erdos_renyi_edges_are_uniform_over_pairs():
    settings = {"topology": "erdos_renyi", "n_users": 6, "edge_probability": 0.3}
    counts = sum(nx.to_numpy_array(start_env(seed, **settings).graph()) for seed in range(150))
    z = (counts[np.triu_indices(6, 1)] - 150 * 0.3) / np.sqrt(150 * 0.3 * 0.7)
    assert stats.chi2(15).sf(z @ z) > 0.001
    assert start_env(**settings | {"edge_probability": 1}).graph().number_of_edges() == 30


def test_supplied_graph_keeps_its_ids_directions_and_groups():
    graph = make_named_digraph()
    env = make_unwrapped_env(**GRAPH_SETTINGS, topology=graph, record_impressions=True)
    run_episode(env, make_policy("F"))
    assert nx.utils.graphs_equal(env.graph(), graph)
    assert env.users().set_index("user")["followers"].to_dict() == dict(graph.in_degree)
    log = env.impressions()
    assert {*log["reader"], *log["creator"], *env.reader_ids, *env.last_round.readers} == set(graph)


@pytest.mark.parametrize("graph_class", [nx.MultiGraph, nx.MultiDiGraph])
def test_insertion_order_self_loops_and_duplicate_edges_have_no_effect(graph_class):
    ids = [*range(-2, 12), "a", "b", 2**70, 0.5, (1, 2), (2, 1)]
    rng = random.Random(0)
    edges = [rng.sample(ids, 2) for _ in range(40)]
    canonical, shuffled = graph_class(), graph_class()
    canonical.add_nodes_from(ids)
    canonical.add_edges_from(edges)
    shuffled.add_nodes_from(rng.sample(ids, len(ids)))
    shuffled.add_edges_from([*rng.sample(edges, 40), *edges[:5], ("a", "a")])
    settings = GRAPH_SETTINGS | {"n_users": len(ids)}
    first, second = (
        evaluate(["FP", "LR"], 1, **settings, topology=g) for g in (canonical, shuffled)
    )
    assert first.equals(second)
    assert set(start_env(topology=shuffled).graph().edges) == set(canonical.to_directed().edges())


@pytest.mark.parametrize("directed", [True, False])
def test_graph_file_equals_the_graph_object(tmp_path, directed):
    graph = nx.gnp_random_graph(24, 0.3, seed=0, directed=directed)
    nx.write_edgelist(graph, path := tmp_path / "follows.txt", data=False)
    expected = evaluate("FP", 1, **GRAPH_SETTINGS, topology=graph)
    assert evaluate("FP", 1, **GRAPH_SETTINGS, topology=path, directed=directed).equals(expected)
    stored = make_unwrapped_env(
        **GRAPH_SETTINGS, topology=str(path), directed=directed
    ).settings.to_json()
    assert evaluate("FP", 1, settings=Settings.from_json(stored)).equals(expected)
    with pytest.raises(ValueError, match="directed"):
        make_unwrapped_env(topology=path)


def test_settings_of_a_supplied_graph_require_the_graph():
    scenario = make_scenario(topology=nx.path_graph(4))
    assert make_unwrapped_env(scenario=scenario, days=1).settings.n_users == 4
    with pytest.raises(ValueError, match="pass it as topology"):
        make_unwrapped_env(settings=scenario.settings)


def test_users_without_a_label_form_one_group():
    graph = nx.path_graph(6)
    nx.set_node_attributes(graph, {0: "a", 1: "a", 2: None, 3: np.nan, 4: pd.NA}, "group")
    assert start_env(topology=graph).users()["group"].isna().tolist() == [False] * 2 + [True] * 4
    graph.nodes[5]["group"] = ["a", "b"]
    with pytest.raises(ValueError, match="user 5 must have one group label"):
        make_unwrapped_env(topology=graph)


@pytest.mark.slow
@pytest.mark.parametrize("density", [0.05, 0.3, 0.9])
def test_communities_keep_the_density_of_a_random_graph(density):
    env = make_unwrapped_env(
        preset="realistic", topology="erdos_renyi", edge_probability=density, n_users=400
    )
    env.reset(seed=0)
    assert nx.density(env.graph()) == pytest.approx(density, abs=0.005)


def test_path_expands_the_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "edges.txt").write_text("1 2\n2 3\n3 1\n")
    assert make_scenario(topology="~/edges.txt", directed=False).settings.n_users == 3


@pytest.mark.slow
@pytest.mark.parametrize(("mean", "sigma"), [(20, 1.0), (20, 3.0), (150, 2.0)])
def test_heavy_tailed_edges_are_directed_with_the_requested_mean_degree(mean, sigma):
    env = make_unwrapped_env(
        topology="heavy_tailed", n_users=500, mean_followers=mean, followers_sigma=sigma
    )
    env.reset(seed=0)
    graph, followers = env.graph(), env.users()["followers"]
    assert followers.tolist() == [graph.in_degree(user) for user in range(500)]
    assert followers.mean() == pytest.approx(mean, rel=0.01) and not nx.number_of_selfloops(graph)
    assert nx.reciprocity(graph) == pytest.approx(nx.density(graph), abs=0.02)
    if sigma == 1:  # no truncation, so the Gini is that of a lognormal
        assert compute_gini(followers) == pytest.approx(
            2 * stats.norm.cdf(sigma / 2**0.5) - 1, abs=0.01
        )
