"""A/B tests, heterogeneous treatment effects and the experiment's output directory."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

import feedgym
from feedgym_baselines import evaluate
from feedgym_baselines.cli.app import build_app
from feedgym_baselines.evaluation.run import Run
from feedgym_baselines.experiments import effects, runner, summary
from feedgym_baselines.experiments.comparison import ab_test, winners_and_losers
from feedgym_baselines.experiments.split import Split
from feedgym_baselines.policies.composite.boost import Boost
from tests.support import scenarios

SETTINGS = scenarios.SCENARIOS["realistic"]
# An experiment that was interrupted after one run of each type.
FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "experiment_v2"
FIXTURE_SETTINGS = scenarios.DENSE | {"days": 1}


def score_oldest(obs):
    return feedgym.feature(obs, "age")


def score_newest(obs):
    return -feedgym.feature(obs, "age")


@pytest.mark.slow
def test_ab_test_is_unbiased_without_interference():
    settings = scenarios.SMALL | {"days": 4, "comment_probability": 0}
    row = ab_test("Random", "Greedy", workers=1, **settings).set_index("metric").loc["relevance"]
    control, treatment = (evaluate(p, **settings)["relevance"] for p in ("Random", "Greedy"))
    interval = stats.ttest_rel(treatment, control).confidence_interval()
    assert (row["true_low"], row["true_high"]) == pytest.approx(interval)
    assert row["measured"] == pytest.approx(row["true"], rel=0.05)
    assert row["bias_low"] < 0 < row["bias_high"] and row["true_low"] > 0.1


@pytest.mark.slow
def test_creator_ab_test_detects_a_lower_gini_at_constant_total_impressions():
    def score_low_exposure(obs):
        return -feedgym.feature(obs, "exposure")

    table = ab_test(
        "Greedy", score_low_exposure, 0.2, "creator", workers=1, **scenarios.SMALL
    ).set_index("metric")
    row = table.loc["impressions_per_user"]
    assert abs(row["true"]) < 0.01 * row["control"]
    assert table.loc["creator_gini", "measured_high"] < 0 > table.loc["creator_gini", "true_high"]


@pytest.mark.parametrize("by", ["reader", "creator"])
def test_each_arm_is_scored_by_its_policy(by):
    run = Run(Split(score_newest, score_oldest, 0.25, by), feedgym.make_scenario(**SETTINGS), 0)
    treated, rows = run.policy.treated, []

    def check_scores(obs, scores):
        for row in np.flatnonzero(obs["mask"].any(axis=1)):
            is_valid = obs["mask"][row].astype(bool)
            ages, row_scores = feedgym.feature(obs, "age")[row, is_valid], scores[row, is_valid]
            if by == "reader":
                rows.append(
                    np.array_equal(row_scores, ages if treated[obs["reader_ids"][row]] else -ages)
                )
            else:
                newest_ranks, oldest_ranks = (
                    stats.rankdata(each, "ordinal") for each in (ages, -ages)
                )
                ranks = np.where(
                    treated[obs["creator_ids"][row, is_valid]], oldest_ranks, newest_ranks
                )
                rows.append(np.array_equal(np.floor(-row_scores), ranks))

    run.simulate(after_scoring=check_scores)
    assert treated.sum() == 6 and len(rows) > 50 and all(rows)


@pytest.mark.parametrize("by", ["reader", "creator"])
def test_an_aa_split_equals_the_unsplit_policy(by):
    scenario = feedgym.make_scenario(**SETTINGS)
    split, unsplit = (Run(p, scenario, 1).simulate() for p in (Split("LR", "LR", 0.3, by), "LR"))
    assert split.simulation.compute_metrics() == unsplit.simulation.compute_metrics()


def test_unequal_arms_are_subsampled_to_equal_size():
    split = Run(Split("P", "P", 0.3, "creator"), feedgym.make_scenario(**SETTINGS), 0).policy
    for treated in (False, True):
        samples = np.array(split.sample_arm(treated))
        assert set(samples.sum(axis=1)) == {7}
        assert np.array_equal(samples.any(axis=0), split.treated == treated)


def test_user_verdicts_detect_effects_and_control_false_positives():
    rng = np.random.default_rng(0)
    baseline = rng.lognormal(4, 1, 500)

    def sample_replicates(means):
        counts = rng.poisson(means * rng.gamma(4, 1 / 4, (8, 500)))
        return [{"users": range(500), "impressions": v, "relevance": v / 1e4} for v in counts]

    null_tables = [
        effects.compute_user_effects(sample_replicates(baseline), sample_replicates(baseline))
        for _ in range(10)
    ]
    assert np.mean([table["verdict"] != "unclear" for table in null_tables]) < 0.002
    table = effects.compute_user_effects(
        sample_replicates(baseline), sample_replicates(baseline * np.repeat([5, 1], [100, 400]))
    )
    significant = table.query("outcome == 'impressions' and verdict != 'unclear'")
    assert (significant["user"] < 100).sum() > 70 and (significant["user"] >= 100).mean() < 0.1


@pytest.mark.slow
def test_demoted_groups_and_creators_lose_impressions():
    groups = winners_and_losers("LR", Boost("LR", 0.2, group=1), workers=1, **SETTINGS)
    rows = groups.query("outcome == 'impressions'")
    assert rows["verdict"].tolist()[1] == "loses" and rows["users"].sum() == pytest.approx(24)
    assert (rows["change"] > 0).tolist() == [True, False, True]
    settings = scenarios.SCENARIOS["directed"] | {"days": 12}
    users = winners_and_losers("F", Boost("F", 0, creators=["u07"]), "user", workers=1, **settings)
    losers = users.query("outcome == 'impressions' and verdict == 'loses'")
    assert losers["user"].tolist() == ["u07"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"share": 0}, "share must be above 0 and below 1"),
        ({"share": 50}, "share must be above 0 and below 1"),
        ({"share": 0.01}, "the treatment arm is empty"),
        ({"share": 0.99}, "the control arm is empty"),
        ({"by": "readers"}, "did you mean 'reader'"),
        ({"seeds": 1}, "seeds must be 2 or more"),
        ({"period_days": 4}, "period_days must be an int from 1 to days"),
        ({"metric": "engagment"}, "did you mean 'engagement'"),
    ],
)
def test_invalid_arguments_raise_before_any_output(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        runner.run_experiment("P", "F", tmp_path / "out", **options, **SETTINGS)
    assert not (tmp_path / "out").exists()


def test_an_arm_without_readers_is_rejected():
    with pytest.raises(ValueError, match="arm is empty: on seed 0 it has no reader"):
        ab_test("P", "F", seeds=2, workers=1, days=1, post_probability=1, comment_probability=0)


@pytest.mark.slow
def test_the_command_reports_effects_for_a_twin_and_its_alternatives(tmp_path):
    twin = feedgym.Settings(**SETTINGS)
    uniform_relevance = twin.model_dump() | {
        "topic_bonus": 0,
        "follow_bonus": 0,
        "repeat_factor": 1,
        "author_quality_sigma": 0,
        "item_quality_sigma": 0,
    }
    (tmp_path / "settings.json").write_text(twin.to_json())
    alternatives = {"twin": twin.model_dump(), "<b>uniform": uniform_relevance}
    stored = {"format_version": 1, "alternatives": alternatives}
    (tmp_path / "alternatives.json").write_text(json.dumps(stored))
    arguments = ["experiment", "Random", "Greedy", "--metric", "relevance", "--workers", "1"]
    arguments += ["--settings", str(tmp_path / "settings.json"), "--out", str(tmp_path / "out")]
    result = CliRunner().invoke(build_app(), arguments)
    assert result.exit_code == 0, result.exception
    assert result.stdout.startswith("Giving everyone Greedy in place of Random raises relevance")
    assert "The answer holds in 1 of 2 worlds. In “<b>uniform” it" in result.stdout
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert page.index("Giving everyone") < page.index("<h2") and "<b>uniform" not in page


@pytest.mark.slow
def test_a_stored_experiment_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "write_report", lambda *_: None)
    directory = shutil.copytree(FIXTURE_DIRECTORY, tmp_path / "out")
    stored = {path: path.read_bytes() for path in directory.glob("runs/*")}
    experiment = runner.run_experiment("RC", "P", directory, seeds=2, workers=1, **FIXTURE_SETTINGS)
    for path, content in stored.items():
        assert (path.parents[1] / "earlier" / "runs" / path.name).read_bytes() == content
    batches = {json.loads(each.read_bytes())[0]["batch"] for each in path.parent.glob("*.json")}
    assert batches >= {json.loads(content)[0]["batch"] for content in stored.values()}
    run_ids = json.loads((directory / "experiment.json").read_bytes())[0]["runs"]
    assert {each.stem for each in directory.glob("runs/*")} == set(run_ids) and len(stored) == 3
    assert summary.summarize_launch(experiment).startswith("Giving everyone P in place of RC")
