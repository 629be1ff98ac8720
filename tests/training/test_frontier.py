"""The frontier, its statistics, and the `feedgym-train` command."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import feedgym
from feedgym_baselines import evaluate
from feedgym_baselines.policies.registry import parse_policy
from feedgym_training import cli, frontier, list_rankers, load_ranker, seeds
from feedgym_training.pareto import comparison, tuning
from tests.support.clusters import create_dask_cluster
from tests.support.scenarios import SMALL

pytestmark = pytest.mark.torch

SMALL_ARGUMENTS = ["--n-users", "100", "--activity", "0.1", "--days", "2", "--episodes", "1"]
FIXTURES = Path(__file__).parents[1] / "fixtures"
MINIMAL_OPTIONS = {"strengths": [0.5], "training_seeds": 1, "validation_seeds": 1, "test_seeds": 2}
MINIMAL_OPTIONS |= {"episodes": 1, "workers": 1, "progress": False, "preset": "realistic", **SMALL}


@pytest.fixture(autouse=True)
def reduce_trial_count(monkeypatch):
    monkeypatch.setattr("feedgym_training.pareto.frontier.MIN_TRIAL_COUNT", 1)


def run_command(*arguments):
    return CliRunner().invoke(cli.app, list(map(str, arguments)), catch_exceptions=False).stdout


def make_runs(points):
    """Return runs on three seeds, each of which shifts all gains equally."""
    return pd.DataFrame(
        {"policy": policy, "seed": seed, "gain": gain + shift, "cost": cost}
        for policy, (cost, gain) in points.items()
        for seed, shift in enumerate((-0.1, 0, 0.1))
    )


BASELINES = make_runs(
    {"fair": (0.1, 0.4), "inefficient": (0.2, 0.42), "greedy": (0.3, 0.6), "dominated": (0.5, 0.5)}
)


@pytest.mark.parametrize(("cost", "reference_gain"), [(0.2, 0.5), (0.05, 0.4), (0.45, 0.6)])
def test_lead_is_relative_to_the_envelope_and_paired_by_seed(cost, reference_gain):
    row = comparison.compare_with_baselines(
        make_runs({"learned": (cost, 0.55)}), BASELINES, "gain", "cost", 2.0
    )
    assert row["lead"] == pytest.approx(0.55 / reference_gain - 1)
    assert row["best_baseline"] == "fair"
    assert row["return_lead"] == pytest.approx(0.55 - 2 * cost - 0.2)
    assert row["gain_margin"] > 0.2 and row["lead_margin"] == pytest.approx(0, abs=1e-9)


def test_margin_matches_student_and_welch_intervals():
    rng = np.random.default_rng(0)
    rows, columns = rng.normal(size=3), rng.normal(size=10)
    interval = stats.ttest_1samp(columns, 0).confidence_interval()
    assert 2 * comparison.compute_margin(columns[None]) == pytest.approx(
        interval.high - interval.low
    )
    interval = stats.ttest_ind(rows, columns, equal_var=False).confidence_interval()
    assert 2 * comparison.compute_margin(rows[:, None] + columns) == pytest.approx(
        interval.high - interval.low
    )


@pytest.mark.parametrize("family", tuning.FAMILIES)
def test_tuned_baseline_round_trips_through_its_label(family):
    points = np.random.default_rng(0).random((40, tuning.MAX_PARAMETER_COUNT))
    policies = [tuning.build_baseline(family, point, "weighted_creator_gini") for point in points]
    assert {type(policy).__name__ for policy in policies} == {family}
    assert [parse_policy(policy.name) for policy in policies] == policies


def test_unknown_family_is_rejected():
    with pytest.raises(ValueError, match="unknown family 'Fair'"):
        tuning.build_baseline("Fair", np.zeros(tuning.MAX_PARAMETER_COUNT), "creator_gini")


def test_tuning_finds_the_optimal_parameter_within_its_budget():
    """The stub objective depends only on `order`, and is maximal at 0."""
    evaluated = []

    def evaluate_policies(families):
        rows = [
            {"family": family, "policy": policy.name, "gain": -getattr(policy, "order", 1)}
            for family, policies in families.items()
            for policy in policies
        ]
        evaluated.extend(rows)
        return pd.DataFrame(rows).assign(creator_gini=0.5)

    tuned = tuning.tune_baselines(evaluate_policies, "gain", "creator_gini", 100)
    assert 80 < len(evaluated) <= 100
    assert all(min(policy.order for policy in tuned[name]) == 0 for name in tuning.FAMILIES[1:])


def test_training_seeds_exceed_validation_seeds():
    episode_seeds = {
        seeds.derive_episode_seed(seed, episode) for seed in range(5) for episode in range(50)
    }
    assert len(episode_seeds) == 250 and min(episode_seeds) > max(seeds.get_validation_seeds(1000))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*not trained on the feature")
def test_frontier_command_writes_results_and_resumes(tmp_path):
    arguments = [
        "frontier",
        "FairCo(order=0)",
        "--out",
        tmp_path,
        *SMALL_ARGUMENTS,
        "--strengths",
        "0,1",
    ]
    arguments += ["--training-seeds", 2, "--validation-seeds", 1, "--test-seeds", 2, "--workers", 1]
    output = run_command(*arguments)
    table, runs = pd.read_csv(tmp_path / "frontier.csv"), pd.read_csv(tmp_path / "runs.csv")
    assert table["policy"].tolist() == ["learned", "learned", "FairCo(order=0)"]
    assert table["weighted_creator_gini"][:2].is_monotonic_decreasing
    expected = evaluate("FairCo(order=0)", 2, n_users=100, activity=0.1, days=2)["relevance"].mean()
    means = runs.groupby("strength")["relevance"].mean()
    assert table["relevance"].tolist() == pytest.approx([*means, expected])
    assert set(runs["family"]) == {"paper", "learned", "yours", *tuning.FAMILIES}
    assert set(runs["seed"]) == {0, 1}
    assert (tmp_path / "frontier.png").read_bytes().startswith(b"\x89PNG")

    next((tmp_path / "runs").iterdir()).unlink()
    assert run_command(*arguments) == output
    with pytest.raises(ValueError, match="contains another run: window was 72"):
        run_command(*arguments, "--window", 9)


@pytest.mark.slow
def test_changed_policy_or_attention_model_invalidates_stored_results(tmp_path):
    config = {"sign": 1, "slots": 1}

    def score_by_relevance(obs):
        return config["sign"] * feedgym.feature(obs, "estimated_relevance")

    def examine_top_slots(feeds, rng):
        return np.broadcast_to(np.arange(10) < config["slots"], feeds.contents.shape)

    options = {
        **MINIMAL_OPTIONS,
        "strengths": [],
        "policies": score_by_relevance,
        "attention": examine_top_slots,
    }
    first = frontier(tmp_path, **options)["engagement"].item()
    config["sign"] = -1
    assert frontier(tmp_path, **options)["engagement"].item() < 0.6 * first
    config["slots"] = 2
    with pytest.raises(ValueError, match="no longer reproduce its stored results"):
        frontier(tmp_path, **options)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*not trained on the feature")
def test_format_1_frontier_loads_if_complete_and_resumes_otherwise(tmp_path):
    directory = shutil.copytree(FIXTURES / "frontier_v1", tmp_path / "old")
    stored = pd.read_csv(directory / "frontier.csv")
    with pytest.warns(UserWarning, match="completed by feedgym 0.1"):
        assert frontier(directory, **MINIMAL_OPTIONS).equals(stored)
    (directory / "frontier.csv").unlink()
    for _ in range(2):
        finished = frontier(directory, **MINIMAL_OPTIONS)
        assert finished["creator_gini"].item() == pytest.approx(stored["creator_gini"][0], abs=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strengths": [-1]}, "strength"),
        ({"strengths": []}, "empty"),
        ({"gain": "engagement"}, "does not depend on the ranking"),
        ({"cost": "gini"}, "unknown cost"),
        ({"reward": {"relevance": 1}}, "does not accept reward"),
        ({"test_seeds": 2_000_000}, "test_seeds"),
    ],
)
def test_invalid_options_are_rejected_before_writing(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        frontier(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_run_command_stores_its_command_line(tmp_path, monkeypatch):
    arguments = ["run", "--out", str(tmp_path), *SMALL_ARGUMENTS, "--at-most", "creator_gini=0.9"]
    arguments += ["--at-most", "content_gini=0.95"]
    monkeypatch.setattr("sys.argv", ["/bin/feedgym-train", *arguments])
    assert "creator_gini 0." in run_command(*arguments)
    assert load_ranker(tmp_path).about["command"].endswith(" ".join(arguments[3:]))
    assert load_ranker(tmp_path).about["run"]["at_most"] == {
        "creator_gini": 0.9,
        "content_gini": 0.95,
    }


def test_list_command_prints_each_ranker_with_its_command():
    assert run_command("list").count("feedgym-train run") == len(list_rankers()) > 0


@pytest.mark.slow
@pytest.mark.dask
def test_cluster_frontier_equals_local_frontier_with_duplicate_labels(tmp_path):
    options = MINIMAL_OPTIONS | {"policies": {"P": "Greedy"}}
    local = frontier(tmp_path / "local", **options)
    with create_dask_cluster() as cluster:
        remote = frontier(tmp_path / "remote", scheduler=cluster.scheduler_address, **options)
    pd.testing.assert_frame_equal(remote, local)
    runs = pd.read_csv(tmp_path / "remote" / "runs.csv").query("policy == 'P'")
    assert runs.groupby("family")["relevance"].mean().nunique() == 2


@pytest.mark.slow
def test_format_2_frontier_resumes(tmp_path):
    directory = shutil.copytree(FIXTURES / "frontier_v2", tmp_path / "old")
    stored, columns = (
        pd.read_csv(directory / "frontier.csv"),
        ["engagement", "weighted_creator_gini"],
    )
    resumed = frontier(directory, **MINIMAL_OPTIONS)
    assert resumed[columns].to_numpy() == pytest.approx(stored[columns].to_numpy(), abs=0.01)
