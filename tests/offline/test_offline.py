"""Minari datasets and impression logs."""

import errno
import shutil
import sys
from pathlib import Path

import gymnasium
import minari
import networkx as nx
import numpy as np
import pandas as pd
import pyarrow.csv
import pytest
from typer.testing import CliRunner

import feedgym
from feedgym_baselines import Policy, evaluate, impression_log, make_policy, record_dataset
from feedgym_baselines.cli.app import build_app
from feedgym_baselines.offline import datasets

SMALL = {"n_users": 40, "activity": 0.15, "days": 1, "feed_size": 3}


@pytest.fixture(autouse=True)
def datasets_root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    return tmp_path / "minari"


def assert_replays(dataset, **objects):
    env = dataset.recover_environment(**objects)
    for episode in dataset:
        [metadata] = dataset.storage.get_episode_metadata([episode.id])
        assert metadata["total_steps"] == len(episode) == 24
        env.reset(seed=metadata["seed"])
        for step, action in enumerate(episode.actions):
            obs, reward, _, truncated, info = env.step(action)
            assert (reward, truncated) == (episode.rewards[step], episode.truncations[step])
            assert info["creator_gini"] == episode.infos["creator_gini"][step + 1]
            for key, block in obs.items():
                assert np.array_equal(block, episode.observations[key][step + 1])
            columns = env.unwrapped.last_round.columns
            assert np.array_equal(episode.infos["feed_columns"][step + 1, : len(columns)], columns)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_dataset_written_in_batches_replays(monkeypatch):
    monkeypatch.setattr(datasets, "BYTES_PER_WRITE", 100_000)
    seeds = [3, 2**64 - 1]
    record_dataset("lab/rich-v0", "RichGetRicher", seeds, **SMALL)
    assert list(minari.list_local_datasets()) == ["lab/rich-v0"]
    dataset = minari.load_dataset("lab/rich-v0")
    assert (dataset.total_episodes, dataset.total_steps) == (2, 48)
    assert_replays(dataset)
    runs = evaluate("RichGetRicher", seeds, **SMALL)
    assert [episode.infos["relevance"][-1] for episode in dataset] == runs["relevance"].tolist()


def test_recorded_probabilities_are_those_of_the_served_feeds():
    policy = make_policy("Greedy", strength=1)
    episode = record_dataset("greedy-v0", policy, **SMALL)[0]
    weights = feedgym.feature(episode.observations, "estimated_relevance").astype(float)
    served = []
    for step, row in np.ndindex(episode.actions.shape[:2]):
        remaining, probability = weights[step, row] * episode.observations["mask"][step, row], 1.0
        feed = [column for column in episode.infos["feed_columns"][step + 1, row] if column >= 0]
        for column in feed:
            probability, remaining[column] = probability * remaining[column] / remaining.sum(), 0
        recorded = episode.infos["feed_log_probability"][step + 1, row]
        assert recorded == pytest.approx(np.log(probability), abs=1e-5)
        served += [recorded] * len(feed)
    assert min(served) < -3
    assert impression_log(policy, **SMALL)["feed_log_probability"].tolist() == pytest.approx(served)


def test_a_function_policy_on_a_custom_graph_replays():
    def score_oldest(obs):  # outside the action space, and all ties in single precision
        return 100 + 1e-9 * feedgym.feature(obs, "age").astype(float)

    graph = nx.cycle_graph(40)
    dataset = record_dataset("oldest-v0", score_oldest, topology=graph, **SMALL)
    assert_replays(dataset, topology=graph)
    assert "feed_log_probability" not in dataset[0].infos
    assert all(action in dataset.action_space for action in dataset[0].actions)
    run = evaluate(score_oldest, 1, topology=graph, **SMALL)
    assert dataset[0].infos["relevance"][-1] == run["relevance"][0]


def test_a_recorded_learner_with_its_own_pool_equals_evaluate():
    class RetrievingLearner(Policy):
        features = ("age",)
        examined_count = 0

        def retrieve(self, state):
            return np.roll(state.live, self.examined_count)

        def score(self, obs):
            return feedgym.feature(obs, "age") * np.random.random(obs["mask"].shape)

        def update(self, feedback):
            self.examined_count += feedback.examined.sum()

    relevance = evaluate(RetrievingLearner(), 2, **SMALL)["relevance"].tolist()
    dataset = record_dataset("fresh-v0", RetrievingLearner(), 2, **SMALL)
    assert [episode.infos["relevance"][-1] for episode in dataset] == relevance
    with pytest.raises(ValueError, match="'own'"):
        dataset.recover_environment()


@pytest.mark.slow
def test_an_episode_is_compressed_and_has_minaris_reward_statistics(datasets_root):
    dataset = record_dataset("fp-v0", "FP", days=2)
    episode, [metadata] = dataset[0], dataset.storage.get_episode_metadata([0])
    on_disk = (datasets_root / "fp-v0" / "data" / "main_data.hdf5").stat().st_size
    assert on_disk < episode.observations["features"].nbytes / 10
    for name in ("sum", "mean", "std", "min", "max"):
        assert metadata[f"rewards_{name}"] == pytest.approx(getattr(np, name)(episode.rewards))


def test_recovery_rejects_a_changed_scenario(tmp_path):
    (edges := tmp_path / "edges.csv").write_text("1,2\n2,3\n3,4\n")
    dataset = record_dataset("graph-v0", "F", topology=edges, directed=False, days=1)
    assert_replays(dataset)
    with pytest.raises(ValueError, match="preset"):
        dataset.recover_environment(preset="realistic")
    edges.write_text("1,2\n2,3\n2,4\n")
    with pytest.raises(ValueError, match="has changed"):
        dataset.recover_environment()


def test_recording_is_atomic_and_never_overwrites(datasets_root):
    def raise_error(obs):
        raise RuntimeError("broken")

    record_dataset("a-v0", "RC", **SMALL)
    with pytest.raises(ValueError, match="exists"):
        record_dataset("a-v0", "P", **SMALL)
    with pytest.raises(RuntimeError, match="broken"):
        record_dataset("b-v0", raise_error, **SMALL)
    assert [path.name for path in datasets_root.iterdir()] == ["a-v0"]
    assert minari.load_dataset("a-v0").storage.metadata["algorithm_name"] == "RC"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dataset_id", "arguments", "cause"),
    [
        ("unversioned", {}, "dataset id"),
        ("two words-v0", {}, "dataset id"),
        ("a-v0", {"seeds": [2**64]}, "64 bits"),
        ("a-v0", {"seeds": 10**9}, "limit"),
        ("a-v0", {"seeds": 100_000, "days": 100}, "GB"),
    ],
)
def test_invalid_arguments_are_rejected(dataset_id, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        record_dataset(dataset_id, "RC", **arguments)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "minari", None)
    with pytest.raises(ValueError, match=r"\.\[offline\]"):
        record_dataset("a-v0", "RC")


@pytest.mark.parametrize("version", [1, 2])
def test_every_format_version_loads(datasets_root, version):
    shutil.copytree(
        Path(__file__).parents[1] / "fixtures" / f"dataset_v{version}", datasets_root / "tiny-v0"
    )
    dataset = minari.load_dataset("tiny-v0")
    assert dataset.storage.metadata["format_version"] == version
    assert dataset[0].infos["feed_log_probability"].min() < 0
    assert dataset.recover_environment().unwrapped.settings.n_users == 6
    with pytest.raises(ValueError, match="preset"):
        dataset.recover_environment(preset="realistic")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*is set to None")
@pytest.mark.parametrize(
    ("env_id", "settings"),
    [
        ("FeedVisibility-v0", SMALL),
        ("FeedVisibility-v0", {"settings": feedgym.Settings(**SMALL)}),
        ("FeedVisibilityWeights-v0", {"scenario": feedgym.make_scenario(**SMALL)}),
        ("PopularityLoop-v0", {"rounds": 24}),
    ],
)
def test_minari_data_collector_episodes_replay(env_id, settings):
    env = minari.DataCollector(gymnasium.make(env_id, **settings), record_infos=True)
    env.reset()  # with a 64-bit seed of Minari's choice
    rewards = [env.step(env.action_space.sample())[1] for _ in range(24)]
    dataset = env.create_dataset("stock-v0")
    recovered = dataset.recover_environment()
    recovered.reset(seed=next(iter(dataset.storage.get_episode_metadata([0])))["seed"])
    assert [recovered.step(action)[1] for action in dataset[0].actions] == rewards


def test_impression_log_equals_the_environments_table():
    env, policy = gymnasium.make("FeedVisibility-v0", record_impressions=True, **SMALL), "FP"
    obs, _ = env.reset(seed=5)
    for _ in range(24):
        obs, *_ = env.step(make_policy(policy)(obs))
    log = impression_log(policy, [4, 5], **SMALL)
    assert (log.pop("feed_log_probability") == 0).all()
    last = log[log.pop("seed") == 5].reset_index(drop=True)
    pd.testing.assert_frame_equal(last, env.unwrapped.impressions())
    with pytest.raises(ValueError, match="GB of memory"):
        impression_log(policy, 100_000)


@pytest.mark.slow
def test_record_and_impressions_commands_write_their_outputs(tmp_path):
    def invoke_cli(*arguments):
        return CliRunner().invoke(build_app(), [*map(str, arguments), "--days", "1"])

    edges, csv = tmp_path / "edges.csv", tmp_path / "out" / "log.csv.gz"
    edges.write_text("ann,=1+1\n=1+1,bo\n")
    graph = ("--topology", edges, "--directed", "false")
    assert "24 steps" in invoke_cli("record", "RC", "rc-v0", *graph).stdout
    assert_replays(minari.load_dataset("rc-v0"))
    assert invoke_cli("impressions", "RC", csv, *graph).exit_code == 0
    assert set(pd.read_csv(csv)["reader"]) == {"ann", "bo", "'=1+1"}
    assert "--overwrite" in str(invoke_cli("impressions", "P", csv).exception)


@pytest.mark.slow
@pytest.mark.parametrize("command", [["impressions", "RC"], ["evaluate", "RC", "--csv"]])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "full"), KeyboardInterrupt()])
def test_a_failed_write_preserves_the_existing_table(tmp_path, monkeypatch, command, error):
    def raise_error(*_):
        raise error

    (csv := tmp_path / "old.csv").write_text("mine")
    monkeypatch.setattr(pyarrow.csv, "write_csv", raise_error)  # after the header is written
    arguments = [*command, str(csv), "--overwrite", "--days=1", "--seeds=1", "--n-users=30"]
    result = CliRunner().invoke(build_app(), arguments)
    assert result.exit_code and (
        isinstance(error, KeyboardInterrupt) or "old.csv" in str(result.exception)
    )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
