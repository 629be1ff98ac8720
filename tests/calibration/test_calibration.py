"""Simulated logs, the search, and calibration at a small scale."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from feedgym import Settings, make_scenario, read_log
from feedgym.data import summary_statistics as definitions
from feedgym.simulation import dataframes
from feedgym.simulation.log_export import export_log
from feedgym_baselines.calibration import goodness_of_fit
from feedgym_baselines.calibration.fitting import calibrate
from feedgym_baselines.calibration.model_space import MODEL_ASSUMPTIONS
from feedgym_baselines.calibration.search import ParameterRange, fit_parameters
from feedgym_baselines.calibration.statistics import HELD_OUT_STATISTICS
from feedgym_baselines.calibration.twin import read_alternatives
from feedgym_baselines.cli.app import build_app
from feedgym_baselines.cli.options import read_settings
from feedgym_baselines.evaluation.run import Run
from feedgym_baselines.studies import Study

SETTINGS = {
    "n_users": 800,
    "days": 7,
    "activity": 0.04,
    "post_probability": 0.15,
    "writing_sigma": 1.3,
    "attention": "position",
    "relevance_response": True,
    "several_reactions": True,
    "comments_are_items": False,
    "half_life_hours": 6,
    "outside_views": 1,
}


def run_simulation(policy="Reddit", seed=0, **settings):
    return Run(policy, make_scenario(**settings), seed).simulate().simulation


def run_command(*arguments):
    result = CliRunner().invoke(build_app(), list(map(str, arguments)))
    assert result.exit_code == 0, result.exception
    return result.output


@pytest.fixture(scope="module")
def log():
    return export_log(run_simulation(**SETTINGS), follows=False)


@pytest.fixture(autouse=True)
def limit_to_two_models(monkeypatch):
    """Fit two of the five models, to save time."""
    for name in ("feed_top", "outside_top", "outside_whole"):
        monkeypatch.delitem(MODEL_ASSUMPTIONS, name)


@pytest.mark.slow
def test_simulated_log_matches_the_episode(tmp_path):
    (tmp_path / "world.json").write_text(Settings(**SETTINGS).to_json())
    run_command(
        "simulate", "Reddit", "--settings", tmp_path / "world.json", "--out", tmp_path / "log"
    )
    log, run = read_log(tmp_path / "log"), run_simulation(**SETTINGS, record_impressions=True)
    items, metrics = dataframes.export_contents(run), run.compute_metrics()
    hours = (log.posts["time"] - log.posts["time"].min().normalize()) // pd.Timedelta("1h")
    assert list(hours) == list(items["round"])
    assert list(log.posts["author"]) == list(items["creator"])
    for kind in definitions.KINDS:
        counts, _ = log.count_events(log.reactions, log.reactions["kind"] == kind)
        assert list(counts) == list(items[f"{kind}s"])
    assert set(map(tuple, log.follows.to_numpy())) == set(dataframes.export_graph(run).edges)
    visibility = log.visibility()
    assert visibility.pop("reinforcement") == pytest.approx(metrics["reinforcement"], abs=0.05)
    assert visibility == pytest.approx({name: metrics[name] for name in visibility})
    feed_reactions = log.reactions.dropna()
    assert len(feed_reactions.merge(log.impressions)) == len(feed_reactions) < len(log.reactions)
    pd.testing.assert_frame_equal(log.facts(), export_log(run).facts())


@pytest.mark.slow
def test_log_excludes_comments_and_the_warm_up():
    run = run_simulation("RC", n_users=200, days=2, warm_up_days=1, record_impressions=True)
    log, items = export_log(run), dataframes.export_contents(run)
    posts = items[(items["parent"] < 0) & (items["round"] >= 0)]
    assert list(log.posts["post"]) == list(posts["content"])
    assert len(log.impressions) == posts["impressions"].sum()
    assert len(log.impressions) + log.absent["impressions"] == len(
        dataframes.export_impressions(run)
    )


def test_casual_authors_create_casual_post_share_of_posts():
    run = run_simulation(
        **SETTINGS | {"writing_sigma": 0}, casual_share=0.99, casual_post_share=0.8
    )
    posts = np.sort(dataframes.export_users(run)["contents"])
    assert posts[:-8].sum() / posts.sum() == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize("seed", range(3))
def test_search_finds_the_root_of_nonlinear_noisy_errors(seed):
    rng, roots = np.random.default_rng(seed), [(3.0, 0.8), (0.5, 0.2)]

    def compute_errors(queries):
        def compute_error(problem, a, b):
            ratio, gap = np.log(a / roots[problem][0]), b**2 - roots[problem][1] ** 2
            return np.array([20 * ratio + 10 * gap, 60 * gap, np.nan]) + rng.normal(size=3)

        return [compute_error(problem, **values) for problem, values in queries]

    ranges = {"a": ParameterRange(0.1, 1, 10, "log"), "b": ParameterRange(0, 0.5, 1, "sd")}
    solutions = fit_parameters([ranges, ranges], compute_errors, 4, 8, seed)
    assert np.array([list(values.values()) for values in solutions]) == pytest.approx(
        np.array(roots), rel=0.05, abs=0.05
    )


@pytest.mark.slow
def test_calibration_recovers_the_statistics_of_a_simulated_log(tmp_path):
    log = export_log(run_simulation(**SETTINGS, feed_size=12, record_impressions=True))
    log.write(tmp_path / "log")
    output = run_command(
        *("calibrate", tmp_path / "log", "--policy", "Reddit", "--out", tmp_path / "twin"),
        *("--effort", 0.5, "--workers", 1),
    )
    settings, alternatives = read_settings(tmp_path / "twin"), read_alternatives(tmp_path / "twin")
    assert settings.feed_size == 12
    assert settings.mean_followers == pytest.approx(20, rel=0.1)
    held_out = pd.concat(
        export_log(run_simulation(seed=seed, settings=settings)).facts() for seed in range(5)
    )
    real, simulated = log.facts().mean(), held_out.mean()
    ratio_statistics = [
        "posts_per_day",
        "posters",
        "likes_per_post",
        "comments_per_like",
        "reaction_age",
    ]
    shares = ["posting_gini", "post_likes_gini", "creator_likes_gini", "top1_likes_share"]
    assert list(simulated[ratio_statistics]) == pytest.approx(
        list(real[ratio_statistics]), rel=0.15
    )
    assert list(simulated[shares]) == pytest.approx(list(real[shares]), abs=0.05)
    assert "not in the log" in output  # one week has no weekly_return
    assert "The twin meets" in (tmp_path / "twin" / "report.html").read_text()

    standalone = Study("RC", 1, variants=alternatives).scenarios
    over_twin = Study("RC", 1, variants=alternatives, settings=settings).scenarios
    assert len(standalone) > 1 and next(iter(standalone.values())).settings == settings
    assert all(standalone[name].settings == over_twin[name].settings for name in alternatives)


@pytest.mark.slow
def test_fit_is_deterministic_and_ignores_held_out_statistics(log, monkeypatch, tmp_path):
    no_comments = log.reactions[log.reactions["kind"] == "like"].assign(user=None, date_only=True)
    likes_only = replace(log, reactions=no_comments)
    fixed = {"attention": "cascade", "burst_sigma": 0, "feed_size": 7}
    first = calibrate(likes_only, "Reddit", effort=0.1, workers=2, **fixed)
    for name in HELD_OUT_STATISTICS:
        monkeypatch.setitem(definitions.SUMMARY_STATISTICS, name, lambda window: 0.5)
    second = calibrate(likes_only, "Reddit", effort=0.1, workers=1, **fixed)
    assert first.alternatives == second.alternatives
    first.write(tmp_path)
    expected = json.dumps({"format_version": 1, "alternatives": first.alternatives}, indent=2)
    assert (tmp_path / "alternatives.json").read_text() == expected
    assert first.settings.comment_rate == 0
    for model in first.alternatives.values():
        assert Settings(**model).model_dump().items() >= fixed.items()


FITTED_SETTINGS = {
    "item_quality_sigma": 0.3, "item_quality_tail": 0.2, "author_quality_sigma": 0.3,
    "quality_per_activity": 0.1, "writing_sigma": 1.0, "casual_post_share": 0.2,
    "burst_sigma": 0.5, "burst_days": 4, "followers_sigma": 1.0, "mean_followers": 5.0,
    "half_life_hours": 5.0, "relevance_bias": -3.0, "outside_views": 1.0, "outside_age_hours": 4.0,
    "like_rate": 0.99, "dislike_rate": 0.1, "window": 48, "feed_size": 5, "persistence": 0.5,
    "hourly_activity": (1.0, 2.0), "days": 20,
}  # fmt: skip


@pytest.mark.slow
def test_given_values_of_fitted_settings_are_kept(log, monkeypatch):
    monkeypatch.setattr("feedgym_baselines.calibration.search.BATCH_SIZE", 4)
    twin = calibrate(log, "Reddit", effort=0.01, workers=1, **FITTED_SETTINGS)
    for settings in (twin.settings, *(Settings(**model) for model in twin.alternatives.values())):
        assert settings.model_dump().items() >= FITTED_SETTINGS.items()
        assert settings.comment_rate + settings.share_rate == pytest.approx(0.01)


def test_summary_lists_statistics_outside_tolerance():
    real = pd.DataFrame({"posters": [90, 110], "unliked_share": [0.1, 0.1], "burstiness": np.nan})
    twin = pd.DataFrame({"posters": [128], "unliked_share": [0.13], "burstiness": [0.0]})
    summary = goodness_of_fit.summarize_fit(
        goodness_of_fit.compare_statistics(
            real.agg(["mean", "std"]).set_axis(["mean", "sd"]).T, twin
        )
    )
    assert summary.startswith("The twin meets 1 of the log's 2 facts, among them 0 of the 1 that")
    assert summary.endswith("It misses unliked_share.")


@pytest.mark.parametrize(
    ("transform", "options", "message"),
    [
        (
            lambda log: log.between(end="2024-01-02"),
            {},
            "log has 1 days and 1.. posts.*; calibrate requires at least 7 days",
        ),
        (lambda log: replace(log, reactions=log.reactions[:0]), {}, "log has 0 likes"),
        (lambda log: replace(log, posts=log.posts.assign(author=None)), {}, "log has 0 posters"),
        (lambda log: log, {"n_users": 50}, "n_users cannot be given"),
        (lambda log: log, {"feed_sise": 5}, "did you mean 'feed_size'"),
        (lambda log: log, {"item_quality_sigma": None}, "item_quality_sigma"),
        (lambda log: log, {"writing_sigma": None}, "writing_sigma must be a number"),
        (lambda log: log, {"effort": 0}, "effort must be"),
        (lambda log: log.posts, {}, "must be a Log or its directory"),
    ],
)
def test_invalid_logs_and_options_are_rejected(log, transform, options, message):
    with pytest.raises(ValueError, match=message):
        calibrate(transform(log), "Reddit", **options)


def test_stored_twin_is_read_and_newer_format_is_rejected(tmp_path):
    directory = Path(__file__).parents[1] / "fixtures" / "twin_v1"
    first, *others = read_alternatives(directory).values()
    assert others and Settings(**first) == read_settings(directory)
    (tmp_path / "alternatives.json").write_text(
        json.dumps({"format_version": 2, "alternatives": {}})
    )
    with pytest.raises(ValueError, match="format_version 2"):
        read_alternatives(tmp_path)


@pytest.mark.parametrize("text", ["[]", '{"format_version": 1}', '{"alternatives": {"a": 1}}'])
def test_malformed_alternatives_file_is_rejected(tmp_path, text):
    (tmp_path / "alternatives.json").write_text(text)
    with pytest.raises(ValueError, match=r"alternatives\.json: has no alternatives"):
        read_alternatives(tmp_path)
