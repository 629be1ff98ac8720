"""Every entry point of the API reference on every preset, at a tiny size.

Most results are compared with one reference: a step loop on `gymnasium.make`.
"""

import contextlib
import functools
import io
import json

import gymnasium
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from stable_baselines3 import PPO
from typer.main import get_command

import feedgym
import feedgym_baselines as baselines
import feedgym_training as training
from feedgym import metrics
from feedgym.vector import make_vec
from feedgym_baselines import studies
from feedgym_baselines.cli.app import build_app
from feedgym_baselines.evaluation import benchmark
from feedgym_baselines.explorer import server
from feedgym_baselines.reports import style
from feedgym_training import cli as training_cli
from feedgym_training.seeds import get_validation_seeds
from feedgym_training.vec_env import ThreadedVecEnv
from tests.support.scenarios import run_episode

TINY = {"n_users": 50, "activity": 0.4, "days": 3, "rounds_per_day": 4, "window": 6}
TINY |= {"reinforcement_age": 3, "feed_size": 4}
ROUND_COUNT = 12
COMPARED_METRICS = ["relevance", "engagement", "creator_gini", "content_coverage"]


@pytest.fixture(params=feedgym.PRESETS)
def preset(request):
    return request.param


@pytest.fixture
def settings(preset):
    return {"preset": preset, **TINY}


@pytest.fixture
def options(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


@functools.cache
def run_reference(preset, policy_name, seed=0):
    """Return the finished environment, and its final info with `mean_reward`."""
    env = gymnasium.make("FeedVisibility-v0", preset=preset, record_impressions=True, **TINY)
    rewards, info = run_episode(env, baselines.make_policy(policy_name), seed)
    return env, info | {"mean_reward": np.mean(rewards)}


def compute_reference_mean(preset, policy_name, metric):
    return np.mean([run_reference(preset, policy_name, seed)[1][metric] for seed in range(2)])


def assert_matches_reference(actual, preset, policy_name, seed=0):
    expected = run_reference(preset, policy_name, seed)[1]
    assert [actual[name] for name in COMPARED_METRICS] == pytest.approx(
        [expected[n] for n in COMPARED_METRICS]
    )


@functools.cache
def build_command(program):
    """Typer's CliRunner would build every command's options again on each call."""
    return get_command(build_app() if program == "feedgym" else training_cli.app)


def run_command(*arguments, program="feedgym"):
    """Return the command's stdout."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert not build_command(program).main(list(map(str, arguments)), standalone_mode=False)
    return output.getvalue()


@pytest.fixture
def skip_figures(monkeypatch):
    """Skip rendering, which would dominate the run time. The report tests cover it."""

    def render_empty(draw, formats=style.FORMATS):
        return dict.fromkeys(formats, b"")

    monkeypatch.setattr(style, "render_figure", render_empty)
    monkeypatch.setattr("feedgym_training.pareto.frontier.render_figure", render_empty)


@pytest.mark.slow
def test_settings_and_observation_functions(preset, settings):
    saved = feedgym.Settings.from_json(feedgym.Settings(**settings).to_json())
    scenario = feedgym.make_scenario(settings=saved, identities=True)
    env = gymnasium.make("FeedVisibility-v0", scenario=scenario)
    obs = env.reset(seed=0)[0]
    assert all(map(feedgym.describe, feedgym.feature_names(obs)))
    for round_index in range(ROUND_COUNT):
        assert obs in env.observation_space
        created = env.contents().set_index("content")["round"][obs["item_ids"][obs["mask"]]]
        ages = feedgym.unsquash(feedgym.feature(obs, "age"), "age")[obs["mask"]]
        np.testing.assert_allclose(ages, round_index - created, rtol=1e-4)
        relevance = np.where(obs["mask"], feedgym.feature(obs, "estimated_relevance"), -1)
        order = np.argsort(-relevance, axis=1, kind="stable")
        counts = obs["mask"].sum(axis=1)
        rankings = [row[: min(count, 4)] for row, count in zip(order, counts, strict=True)]
        obs, _, _, truncated, info = env.step(feedgym.action_from_rankings(obs, rankings))
        served = env.last_round.contents
        assert feedgym.read_feedback(obs).item.tolist() == served[served >= 0].tolist()
    assert truncated
    assert_matches_reference(info, preset, "Greedy")
    assert metrics.gini(env.creators()["impressions"]) == pytest.approx(info["creator_gini"])
    assert env.graph().number_of_edges() == env.users()["followers"].sum()


@pytest.mark.slow
@pytest.mark.parametrize("view", ["Weights", "Daily"])
@pytest.mark.torch
def test_views_and_vector_environments(preset, settings, view):
    env_id = f"FeedVisibility{view}-v0"
    env = gymnasium.make(env_id, **settings)
    action = np.zeros(env.action_space.shape, np.float32)  # Greedy, in the daily view
    if view == "Weights":
        action[env.feature_names.index("estimated_relevance")] = 1
    rewards, info = run_episode(env, lambda _: action)
    assert_matches_reference(info, preset, "Greedy")
    assert np.mean(rewards) == pytest.approx(run_reference(preset, "Greedy")[1]["mean_reward"])

    envs = make_vec(env_id, 2, **settings)
    sb3_envs = ThreadedVecEnv([functools.partial(gymnasium.make, env_id, **settings)] * 2)
    envs.reset(seed=0), sb3_envs.seed(0), sb3_envs.reset()
    for reward in rewards:
        for vector in (envs, sb3_envs):
            assert vector.step(np.stack([action] * 2))[1][0] == pytest.approx(reward, abs=1e-6)
    envs.close(), sb3_envs.close()


def test_the_popularity_loop():
    """It has no presets."""
    env = gymnasium.make("PopularityLoop-v0", rounds=20)
    info = run_episode(env, baselines.make_policy("RichGetRicher"))[1]
    assert env.unwrapped.exposure.sum() == 72 + 20 * 5
    assert info["gini"] == metrics.gini(env.unwrapped.exposure)


@pytest.mark.slow
def test_graph_files(tmp_path, preset):
    graph = nx.gnp_random_graph(50, 0.2, seed=0, directed=True)
    nx.write_edgelist(graph, tmp_path / "edges.txt", data=False)
    topology = feedgym.read_graph(tmp_path / "edges.txt", directed=True)
    env = baselines.make_env("F", preset=preset, topology=topology, **TINY)
    run_episode(env, env.policy)
    assert sorted(env.users()["user"]) == sorted(graph) and env.users()["impressions"].sum() > 0


@pytest.mark.slow
def test_evaluate_and_make_env_with_every_policy(preset, settings):
    runs = baselines.evaluate(list(baselines.POLICIES), 1, workers=1, **settings)
    for _, run in runs.iterrows():
        env = baselines.make_env(run["policy"], **settings)
        rewards, info = run_episode(env, env.policy)
        assert run["feeds"] > 0 and run["relevance"] == info["relevance"], run["policy"]
        assert run["mean_reward"] == pytest.approx(np.mean(rewards)), run["policy"]
    assert_matches_reference(runs.set_index("policy").loc["LR"], preset, "LR")


@pytest.mark.slow
def test_custom_and_composite_policies(preset, settings):
    class RelevancePolicy(baselines.Policy):
        def score(self, obs):
            return feedgym.feature(obs, "estimated_relevance")

    class RecencyPolicy(baselines.PlackettLuce):
        def logits(self, obs):
            return 1e6 * feedgym.feature(obs, "rank_newest")

    neutral_boost = baselines.Boost("FP", 1, creators=[0])
    policies = [RelevancePolicy(), RecencyPolicy(), neutral_boost, baselines.Switch("F", "F", 1)]
    runs = baselines.evaluate(policies, 1, workers=1, **settings)
    for index, policy_name in enumerate(["Greedy", "RC", "FP", "F"]):
        assert_matches_reference(runs.iloc[index], preset, policy_name)


@pytest.mark.slow
def test_evaluate_and_impressions_commands(tmp_path, preset, settings, options):
    run_command("evaluate", "FP", "--seeds=1", "--csv", tmp_path / "runs.csv", *options)
    assert_matches_reference(pd.read_csv(tmp_path / "runs.csv").iloc[0], preset, "FP")
    run_command("impressions", "FP", tmp_path / "impressions.csv", *options)
    expected = run_reference(preset, "FP")[0].impressions()[["round", "reader", "content"]]
    tables = pd.read_csv(tmp_path / "impressions.csv"), baselines.impression_log("FP", **settings)
    for table in tables:
        np.testing.assert_array_equal(table[expected.columns], expected)


@pytest.mark.slow
def test_record_command_and_record_dataset(tmp_path, monkeypatch, preset, settings, options):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    assert f"Wrote {ROUND_COUNT} steps" in run_command("record", "RC", "rc-v0", *options)
    dataset = baselines.record_dataset("fp-v0", "FP", 1, **settings)
    actions = iter(dataset[0].actions)
    rewards, info = run_episode(dataset.recover_environment(), lambda _: next(actions))
    assert_matches_reference(info, preset, "FP")
    np.testing.assert_allclose(dataset[0].rewards, rewards)


@pytest.mark.slow
@pytest.mark.usefixtures("skip_figures")
def test_simulate_and_audit(tmp_path, preset, settings, options):
    run_command("simulate", "FP", "--out", tmp_path / "log", *options)
    log, env = feedgym.read_log(tmp_path / "log"), run_reference(preset, "FP")[0]
    posts = env.contents().query("parent < 0 and round >= 0")
    assert len(log.posts) == len(baselines.simulate("FP", **settings).posts) == len(posts)
    assert len(log.impressions) == posts["impressions"].sum()
    assert (log.reactions["kind"] == "like").sum() == posts["likes"].sum()
    assert isinstance(log, feedgym.Log) and log.facts()["posting_gini"].between(0, 1).all()
    assert "posting_gini" in run_command("audit", tmp_path / "log", "--out", tmp_path / "audit")
    assert (tmp_path / "audit" / "report.html").stat().st_size > 0


@pytest.mark.slow
def test_ab_test_and_winners_and_losers(preset, settings):
    arguments = {"seeds": 2, "workers": 1, **settings}
    control, treatment = (compute_reference_mean(preset, p, "relevance") for p in ("RC", "Greedy"))
    effect = baselines.ab_test("RC", "Greedy", **arguments).set_index("metric").loc["relevance"]
    assert [effect["control"], effect["true"]] == pytest.approx([control, treatment - control])
    changes = baselines.winners_and_losers("RC", "RC", by="followers", **arguments)
    assert (changes["change"].dropna() == 0).all() and set(changes["verdict"]) == {"unclear"}


@pytest.mark.slow
@pytest.mark.usefixtures("skip_figures")
def test_experiment_command(tmp_path, preset, options):
    """The command is a call of `run_experiment`."""
    run_command("experiment", "RC", "P", "--out", tmp_path, "--seeds=2", "--workers=1", *options)
    effect = pd.read_csv(tmp_path / "effects.csv").set_index("metric").loc["creator_gini"]
    expected = [compute_reference_mean(preset, name, "creator_gini") for name in ("RC", "P")]
    assert [effect["control"], effect["treatment"]] == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.usefixtures("skip_figures")
def test_sweep_command_and_analyses(tmp_path, preset, settings):
    """The command is a call of `read_study`, `run_study` and `write_report`."""
    lines = ['policies = ["RC", "P"]', "seeds = 2", "period_days = 1", "[settings]"]
    lines += [f"{name} = {json.dumps(value)}" for name, value in settings.items()]
    (tmp_path / "study.toml").write_text("\n".join(lines))
    run_command("sweep", tmp_path / "study.toml", "--out", tmp_path / "out", "--workers=1")
    results = studies.load_results(tmp_path / "out")
    for _, run in results.runs.iterrows():
        assert_matches_reference(run, preset, run["policy"], run["seed"])

    ginis = [compute_reference_mean(preset, name, "creator_gini") for name in ("RC", "P")]
    assert studies.summary(results, ["creator_gini"])["mean"].tolist() == pytest.approx(ginis)
    difference = studies.differences(results, ["creator_gini"])["mean"].item()
    assert difference == pytest.approx(ginis[1] - ginis[0])
    feed_count = studies.by_period(results).query("metric == 'feeds'")["mean"].sum()
    assert feed_count == results.runs["feeds"].sum() / 2
    curve = studies.lorenz_curves(results, 1001).query("policy == 'P' and entity == 'creator'")
    assert 1 - 2 * curve["mean"].mean() == pytest.approx(ginis[1], abs=0.01)
    totals = studies.volume_distribution(results, None).groupby(["policy", "entity"])["mean"].sum()
    assert totals.tolist() == pytest.approx([1] * 4)
    assert studies.reinforcement_by_age(results)["mean"].dropna().abs().le(1 + 1e-9).all()
    assert studies.degree_gradient(results)["mean"].notna().all()

    creators = [run_reference(preset, "P", seed)[0].creators() for seed in range(2)]
    binned = studies.by_degree(results, bins=[0, 50]).query("policy == 'P' and measure == 'volume'")
    assert binned["mean"].item() == pytest.approx(np.mean([c.impressions.mean() for c in creators]))
    nodes, _ = studies.visibility_network(results, "P")
    assert nodes["volume"].sum() == creators[0]["impressions"].sum()


@pytest.mark.slow
@pytest.mark.usefixtures("skip_figures")
def test_reproduce_command(tmp_path, preset, settings, options):
    """The command is a call of `paper_study`, `table1` and `check_takeaways`."""
    run_command("reproduce", "--out", tmp_path, "--seeds=1", "--workers=1", *options)
    table = pd.read_csv(tmp_path / "table1.csv").set_index(["topology", "policy"])
    env = gymnasium.make("FeedVisibility-v0", topology="erdos_renyi", **settings)
    expected = run_episode(env, baselines.make_policy("FP"))[1]["creator_gini"]
    assert table.loc[("erdos_renyi", "FP"), "creator_gini"] == pytest.approx(expected)
    assert table["creator_gini_published"].tolist() == [*studies.published_table1().creator_gini]
    assert len(pd.read_csv(tmp_path / "tables" / "takeaways.csv")) == 17


@pytest.mark.slow
@pytest.mark.parametrize("task", feedgym.TASKS)
@pytest.mark.torch
def test_benchmark_command(tmp_path, monkeypatch, task):
    """The command is a call of `benchmark`, which takes no settings, so its task is shrunk."""
    monkeypatch.setitem(feedgym.PRESETS, task, feedgym.PRESETS[task] | TINY)
    monkeypatch.setattr(benchmark, "TEST_SEEDS", range(2))
    monkeypatch.setattr(benchmark, "_anchors", {})
    policies = "Random", "Reference", f"ranker:{task}"
    run_command("benchmark", *policies, "--task", task, "--workers=1", "--csv", tmp_path / "a.csv")
    rows = pd.read_csv(tmp_path / "a.csv")
    assert rows["score"][:2].tolist() == pytest.approx([0, 100]) and np.isfinite(rows["score"][2])
    expected = compute_reference_mean(task, "Random", "mean_reward")
    assert rows["mean_reward"][0] == pytest.approx(expected)


@pytest.fixture(scope="module")
def log_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("log")
    settings = {"n_users": 30, "activity": 0.15, "days": 7, "comment_probability": 0.1}
    baselines.simulate("RC", like_probability=0.6, comments_are_items=False, **settings).write(
        directory
    )
    return directory


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning:cmaes")  # caused by the small population
@pytest.mark.usefixtures("skip_figures")
def test_calibrate_command(tmp_path, monkeypatch, preset, log_directory):
    """The command is a call of `calibrate` and `Twin.write`."""
    monkeypatch.setattr(
        "feedgym_baselines.calibration.search.BATCH_SIZE", 2
    )  # trials in a generation
    arguments = "--policy=RC", "--effort=0.01", "--workers=1", f"--preset={preset}"
    run_command("calibrate", log_directory, "--out", tmp_path, *arguments)
    twin = feedgym.Settings.from_json((tmp_path / "settings.json").read_text())
    assert twin.creator_churn == feedgym.Settings(preset=preset).creator_churn
    assert twin in [
        feedgym.Settings(**each) for each in baselines.read_alternatives(tmp_path).values()
    ]


def test_explore_command(monkeypatch, preset, options):
    """The server is mocked; the explorer's tests cover it."""
    configs = []
    monkeypatch.setattr(server, "serve_explorer", lambda config, *_: configs.append(config))
    run_command("explore", "--no-browser", *options)
    (config,) = configs
    scenario = config.create_scenario(config.default_preset, next(iter(config.topologies)))
    assert_matches_reference(baselines.evaluate("FP", 1, scenario=scenario).iloc[0], preset, "FP")


@pytest.mark.slow
@pytest.mark.torch
def test_train_command(tmp_path, settings, options):
    arguments = "--out", tmp_path, "--episodes=1", "--validation-seeds=1"
    run_command("run", *arguments, *options, program="feedgym-train")
    ranker = training.load_ranker(tmp_path)
    assert isinstance(ranker, training.LearnedRanker)
    run = baselines.evaluate(ranker, get_validation_seeds(1), workers=1, **settings).iloc[0]
    assert run["relevance"] == pytest.approx(ranker.about["validation"]["relevance"])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the ranker .* was not trained on")
@pytest.mark.parametrize("recipe", ["search", "slots", "ppo"])
@pytest.mark.torch
def test_train_and_save_ranker(tmp_path, settings, recipe):
    arguments = {"episodes": 1, "validation_seeds": 1, "progress": False}
    model = training.train(recipe=recipe, **arguments, **settings)
    model_classes = {"search": training.SearchLearner, "slots": training.SlotLearner, "ppo": PPO}
    assert isinstance(model, model_classes[recipe])
    assert isinstance(model.policy, training.FormulaPolicy | training.RankerPolicy)
    training.save_ranker(model, tmp_path / "ranker.safetensors")
    policies = {"model": model, "saved": training.load_ranker(tmp_path / "ranker.safetensors")}
    trained, saved = baselines.evaluate(policies, 1, workers=1, **settings)["relevance"]
    assert saved == pytest.approx(trained)


@pytest.mark.slow
@pytest.mark.torch
def test_sb3_ppo_with_the_metrics_callback(settings):
    env, callback = gymnasium.make("FeedVisibility-v0", **settings), training.VisibilityMetrics()
    options = {"n_steps": ROUND_COUNT, "batch_size": ROUND_COUNT, "n_epochs": 1, "device": "cpu"}
    PPO(training.RankerPolicy, env, seed=0, **options).learn(ROUND_COUNT, callback)
    assert list(callback.latest) == list(feedgym.METRICS) and callback.latest["relevance"] > 0


@pytest.mark.torch
def test_list_command():
    lines = run_command("list", program="feedgym-train").splitlines()
    assert lines[::3] == list(training.list_rankers())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the ranker .* was not trained on")
@pytest.mark.torch
def test_packaged_rankers(settings):
    names = training.list_rankers()
    policies = ["Random", *map(training.load_ranker, names)]
    runs = baselines.evaluate(policies, 1, workers=1, **settings)
    assert runs["relevance"].gt(0).all() and runs["relevance"].idxmax() > 0


@pytest.mark.slow
@pytest.mark.usefixtures("skip_figures")
@pytest.mark.torch
def test_frontier_command(tmp_path, monkeypatch, preset, options):
    """The command is a call of `frontier`."""
    monkeypatch.setattr("feedgym_training.pareto.frontier.MIN_TRIAL_COUNT", 1)
    counts = [f"--{name}-seeds=1" for name in ("training", "validation", "test")]
    arguments = "--out", tmp_path, "--strengths=0.5", "--episodes=1", "--workers=1", *counts
    run_command("frontier", *arguments, *options, program="feedgym-train")
    runs = pd.read_csv(tmp_path / "runs.csv").set_index("policy")
    assert_matches_reference(runs.loc["FP"], preset, "FP")
    assert (runs["family"] == "learned").sum() == 1
