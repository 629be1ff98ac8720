"""Each analysis against pandas and SciPy on the full impression log of a stepped episode."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import feedgym
from feedgym_baselines import evaluate, make_policy, studies
from feedgym_baselines.evaluation.run import Run
from feedgym_baselines.studies.recording import record_run
from tests.support import scenarios

SETTINGS = scenarios.DENSE | {"n_users": 60, "attachments": 6}
POLICIES, SEEDS = ["RC", "P", "F", "FP"], range(4)


def record_episode(policy, seed, settings=SETTINGS):
    env = scenarios.make_unwrapped_env(record_impressions=True, **settings)
    env.reset(seed=seed)
    degrees = dict(env.graph().in_degree)
    _, info = scenarios.run_episode(env, make_policy(policy), seed)
    log, creators = env.impressions(), env.creators().set_index("creator")
    creators["volume"] = log.groupby("creator").size()
    creators["reach"] = log.groupby("creator")["reader"].nunique()
    creators = creators[["volume", "reach"]].fillna(0).assign(degree=pd.Series(degrees))
    return {"env": env, "info": info, "log": log, "contents": env.contents(), "creators": creators}


@pytest.fixture(scope="module")
def results():
    return studies.run_study(studies.Study(POLICIES, SEEDS, **SETTINGS), workers=1)


@pytest.fixture(scope="module")
def episodes():
    return {policy: [record_episode(policy, seed) for seed in SEEDS] for policy in ("F", "FP")}


def assert_interval(row, values):
    interval = stats.ttest_1samp(values, 0).confidence_interval()
    assert row[["mean", "low", "high"]].tolist() == pytest.approx([np.mean(values), *interval])
    assert row["seeds"] == len(values)


@pytest.mark.slow
def test_runs_equal_evaluate(results):
    expected = evaluate(POLICIES, SEEDS, **SETTINGS)
    pd.testing.assert_frame_equal(results.runs.drop(columns="variant"), expected, check_exact=True)


def test_differences_are_paired_with_the_matched_baseline(results):
    gini = results.runs.pivot(index="seed", columns="policy", values="creator_gini")
    table = studies.differences(results, ["creator_gini"]).set_index("policy")
    assert table["baseline"].to_dict() == {"P": "RC", "FP": "F"}
    assert_interval(table.loc["FP"], gini["FP"] - gini["F"])
    other = studies.differences(results, ["creator_gini"], baselines="P").set_index("policy")
    assert_interval(other.loc["FP"], gini["FP"] - gini["P"])
    assert_interval(studies.summary(results, ["creator_gini"]).iloc[0], gini["RC"])


def test_a_missing_run_excludes_its_seed_from_paired_differences(results):
    runs = results.runs.query("policy != 'RC' or seed != 1")
    gini = runs.pivot(index="seed", columns="policy", values="creator_gini").dropna()
    table = studies.differences(dataclasses.replace(results, runs=runs), ["creator_gini"])
    assert_interval(table.iloc[0], gini["P"] - gini["RC"])


@pytest.mark.slow
@pytest.mark.parametrize("bins_per_decade", [None, 3])
def test_volume_distribution_matches_the_log(results, episodes, bins_per_decade):
    table = studies.volume_distribution(results, bins_per_decade)
    table = table.query("policy == 'FP' and entity == 'content'")
    widths = table["last"] - table["first"] + 1
    assert (table["mean"] * widths).sum() == pytest.approx(1)
    shown = [episode["log"].groupby("content").size() for episode in episodes["FP"]]
    expected = [
        np.mean([volumes.between(row.first, row.last).mean() for volumes in shown])
        for row in table.itertuples()
    ]
    assert (table["mean"] * widths).tolist() == pytest.approx(expected)


def test_lorenz_curves_match_the_log(results, episodes):
    table = studies.lorenz_curves(results, 11).query("policy == 'FP'").set_index("entity")
    for entity, column in (("content", "impressions"), ("creator", "volume")):
        curves = [
            feedgym.metrics.lorenz(episode[f"{entity}s"][column]) for episode in episodes["FP"]
        ]
        expected = np.mean([np.interp(np.linspace(0, 1, 11), *curve) for curve in curves], axis=0)
        assert table.loc[entity, "mean"].tolist() == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("measure", ["volume", "reach"])
def test_degree_analyses_match_the_log(results, episodes, measure):
    means = {
        policy: pd.DataFrame(
            episode["creators"].groupby(episode["creators"]["degree"] // 10 * 10)[measure].mean()
            for episode in runs
        )
        for policy, runs in episodes.items()
    }
    for relative, expected in ((False, means["FP"]), (True, means["FP"] - means["F"].to_numpy())):
        expected = expected.dropna(axis=1, thresh=3)
        table = studies.by_degree(results, relative).query("policy == 'FP' and measure == @measure")
        assert table["start"].tolist() == sorted(expected.columns)
        assert table["degree"].tolist() == [start + 5 for start in sorted(expected.columns)]
        for _, row in table.iterrows():
            assert_interval(row, expected[row["start"]].dropna())

    creators = [episode["creators"] for episode in episodes["FP"]]
    slopes = [stats.linregress(stats.zscore(c["degree"]), c[measure]).slope for c in creators]
    gradients = studies.degree_gradient(results).set_index(["policy", "measure"])
    assert_interval(gradients.loc["FP", measure], slopes)


def test_degree_bins_are_retained_after_a_failed_run(results, episodes):
    runs = results.runs.query("policy != 'F' or seed < 2")
    table = studies.by_degree(dataclasses.replace(results, runs=runs), relative=True)
    row = table.query("policy == 'FP' and measure == 'volume' and start == 0").iloc[0]
    fp, f = (
        np.array(
            [
                episode["creators"].query("degree < 10")["volume"].mean()
                for episode in episodes[p][:2]
            ]
        )
        for p in ("FP", "F")
    )
    assert_interval(row, fp - f)


def test_degree_bins_match_the_paper():
    assert studies.degree_bins("erdos_renyi", 6).tolist() == [0, 2, 4, 6, 8]
    assert studies.degree_bins("barabasi_albert", 160)[10:].tolist() == [
        100,
        110,
        120,
        140,
        160,
        180,
    ]


def test_reinforcement_by_age_matches_scipy(results, episodes):
    table = studies.reinforcement_by_age(results).query("policy == 'FP'").set_index("age")
    assert table.index.tolist() == list(range(1, SETTINGS["window"]))
    assert table.loc[1, "seeds"] == 0  # nothing is shown, or reacted to, at age 0
    for age in table.index[1:]:
        expected = []
        for episode in episodes["FP"]:
            log, contents = episode["log"], episode["contents"]
            early = log["round"] - log["content"].map(contents["round"]) < age
            reacted = early & log["outcome"].isin(["like", "dislike"])
            counts = pd.DataFrame({"early": reacted, "later": ~early}).groupby(log["content"]).sum()
            expired = counts.reindex(contents.index[~contents["live"]], fill_value=0)
            expected.append(stats.spearmanr(expired["early"], expired["later"]).statistic)
        assert_interval(table.loc[age], expected)


def test_visibility_network_matches_the_graph(results, episodes):
    nodes, edges = studies.visibility_network(results, "FP", seed=2)
    episode, users = episodes["FP"][2], nodes["user"].to_numpy()
    assert nodes["volume"].tolist() == episode["env"].users()["impressions"][users].tolist()
    actual_edges = zip(users[edges["follower"]], users[edges["followee"]], strict=True)
    assert set(map(frozenset, actual_edges)) == set(map(frozenset, episode["env"].graph().edges))
    columns = ["user", "x", "y"]
    assert nodes[columns].equals(studies.visibility_network(results, "RC", seed=2)[0][columns])


@pytest.mark.parametrize("scenario_name", ["directed", "realistic"])
def test_records_match_the_metrics_in_other_scenarios(scenario_name):
    settings = scenarios.SCENARIOS[scenario_name]
    tables = record_run(None, Run(make_policy("FP"), feedgym.make_scenario(**settings), 0))
    metrics = tables["metrics"]
    contents = pd.DataFrame(tables["volumes"]).query("entity == 'content'")
    volumes = contents["volume"].repeat(contents["count"])
    assert feedgym.metrics.gini(volumes) == pytest.approx(metrics["content_gini"])
    assert tables["ages"]["rho"][2] == pytest.approx(metrics["reinforcement"])
    creators = record_episode("FP", 0, settings)["creators"]
    assert tables["degrees"]["reach"] == creators.groupby("degree")["reach"].sum().tolist()
    assert set(creators.index) <= set(tables["nodes"]["user"])


def test_record_size_is_bounded_for_a_large_population():
    scenario = feedgym.make_scenario(n_users=20_000, days=1, window=6)
    tables = record_run(None, Run(make_policy("FP"), scenario, 0))
    del tables["metrics"]
    assert sum(len(column) for table in tables.values() for column in table.values()) < 8_000


def test_unknown_names_are_rejected(results):
    with pytest.raises(ValueError, match="did you mean 'creator_gini'"):
        studies.summary(results, ["creator_ginni"])
    with pytest.raises(ValueError, match="unknown policy 'LR'"):
        studies.differences(results, baselines="LR")
    with pytest.raises(ValueError, match="unknown seed 9"):
        studies.visibility_network(results, "P", seed=9)
    with pytest.raises(ValueError, match="paper_study"):
        studies.table1(results)
