"""The tasks, their references, and the protocol that scores a policy on them."""

import dataclasses
import random

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import feedgym
from feedgym.config.presets import PRESETS
from feedgym_baselines import Policy, benchmark, evaluate
from feedgym_baselines.cli.app import build_app
from feedgym_baselines.evaluation import benchmark as protocol
from feedgym_baselines.evaluation.scores import compute_score
from feedgym_baselines.policies.builtin.references import MYOPIC_POLICIES, REFERENCES
from tests.support.clusters import create_dask_cluster

# Mean rewards of the reference and the best myopic policy on the first test seed. Never change.
PINNED = {
    "niche-v1": [0.474411417, 0.415568282],
    "bait-v1": [0.324485653, 0.262036785],
    "newcomers-v1": [0.460131811, 0.414369256],
    "fair-v1": [0.172658424, -0.152811206],
}


@pytest.mark.slow
@pytest.mark.parametrize("task", feedgym.TASKS)
def test_a_task_and_its_policies_are_frozen(task):
    runs = evaluate([REFERENCES[task], MYOPIC_POLICIES[task]], [500_000], workers=1, preset=task)
    assert runs["mean_reward"].tolist() == pytest.approx(PINNED[task], rel=1e-6)
    assert list(protocol.TEST_SEEDS) == list(range(500_000, 500_020))


@pytest.mark.slow
@pytest.mark.parametrize("task", ["niche-v1", "bait-v1", "newcomers-v1"])
def test_the_reference_exceeds_myopic_policies_by_ten_per_cent(task):
    policies = {"reference": REFERENCES[task], "myopic": MYOPIC_POLICIES[task], "greedy": "Greedy"}
    runs = evaluate(policies, 4, workers=1, preset=task).groupby("policy")["mean_reward"].mean()
    assert runs["reference"] > 1.1 * max(runs["myopic"], runs["greedy"])


def test_the_interval_is_the_paired_t_interval_for_a_constant_reference_gain():
    baselines, gains = np.random.default_rng(0).normal([[5], [1.5]], [[3], [0.1]], (2, 20))
    expected = stats.ttest_rel(baselines + gains, baselines).confidence_interval()
    scored = compute_score(baselines + gains, baselines, baselines + 2)
    assert scored.score == pytest.approx(50 * gains.mean())
    assert (scored.low, scored.high) == pytest.approx(50 * np.array(expected))


@pytest.mark.slow
def test_the_interval_has_95_per_cent_coverage():
    rng, is_covered = np.random.default_rng(0), []
    for _ in range(2000):
        scale = rng.normal(1, 0.3, 20)  # scales every policy's reward
        scored = compute_score(*(scale * rng.normal([[0.9], [0.2], [1.2]], 0.05, (3, 20))))
        is_covered.append(scored.low < 70 < scored.high)
    assert np.mean(is_covered) == pytest.approx(0.95, abs=0.015)


@pytest.fixture
def short_tasks(monkeypatch):
    for task in feedgym.TASKS:
        monkeypatch.setitem(PRESETS, task, PRESETS[task] | {"days": 2, "n_users": 200})
    monkeypatch.setattr(protocol, "TEST_SEEDS", range(3))
    monkeypatch.setattr(protocol, "_anchors", {})


def score_newest(obs):
    return -feedgym.feature(obs, "age")


@pytest.mark.slow
def test_scores_are_normalized_by_random_and_the_reference(short_tasks):
    tasks = ["bait-v1", "niche-v1"]
    rows = benchmark(["Random", "Reference", score_newest], tasks, workers=1)
    assert list(rows) == ["task", "policy", "mean_reward", "score", "low", "high"]
    assert rows["policy"].tolist() == ["Random", "Reference", "score_newest"] * 2
    for task in tasks:
        policies = {"a": "Random", "b": REFERENCES[task], "c": score_newest}
        runs = evaluate(policies, 3, workers=1, preset=task)
        means = runs.groupby("policy")["mean_reward"].mean().to_numpy()
        task_rows = rows[rows["task"] == task]
        assert task_rows["mean_reward"].tolist() == pytest.approx(means)
        assert task_rows["score"].tolist() == pytest.approx(
            100 * (means - means[0]) / np.diff(means)[0]
        )
        assert task_rows["low"].iloc[2] < task_rows["score"].iloc[2] < task_rows["high"].iloc[2]
    alone = benchmark(score_newest, "niche-v1", workers=1)
    pd.testing.assert_frame_equal(alone, rows.tail(1).reset_index(drop=True))


@dataclasses.dataclass
class LongerFeeds(Policy):
    @property
    def settings(self):
        return {"feed_size": 20}


@pytest.mark.parametrize(
    ("policy", "arguments", "cause"),
    [
        ("Greedy", {"days": 2}, "takes no days"),
        ("Greedy", {"seeds": 3}, "takes no seeds"),
        ("Greedy", {"tasks": "niche"}, "did you mean 'niche-v1'"),
        ("Greedy", {"tasks": "realistic"}, "task 'realistic'"),
        ("Greedy", {"test_seed": -1}, "test_seed must be"),
        ("Greedy", {"tasks": []}, "no task"),
        (LongerFeeds(), {}, "changes feed_size, which niche-v1 fixes"),
    ],
)
def test_changes_to_the_fixed_protocol_are_rejected(policy, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        benchmark(policy, **arguments)


def test_the_command_prints_and_writes_the_rows(short_tasks, tmp_path):
    file = tmp_path / "scores.csv"
    arguments = ["benchmark", "Greedy", "--task", "bait-v1", "--workers", "1", "--csv", str(file)]
    result = CliRunner().invoke(build_app(), arguments)
    expected = benchmark("Greedy", "bait-v1", workers=1)
    assert f"{expected['score'][0]:.1f}" in result.stdout
    pd.testing.assert_frame_equal(pd.read_csv(file), expected)
    assert "--overwrite" in str(CliRunner().invoke(build_app(), arguments).exception)


@pytest.mark.slow
def test_policy_seeds_are_independent_of_the_test_seeds(short_tasks, tmp_path):
    class Recorder(Policy):
        features = ()

        def reset(self, seed):
            with (tmp_path / "received").open("a") as file:
                print(seed, random.random(), np.random.random(), file=file)

        def score(self, obs):
            return obs["mask"]

    received, rewards = [], []
    for test_seed in (None, 7, 8, 7):
        (tmp_path / "received").write_text("")
        rewards += [*benchmark(Recorder(), "niche-v1", test_seed=test_seed)["mean_reward"]]
        received.append(set((tmp_path / "received").read_text().splitlines()))
    assert all(each == received[0] for each in received) and len(received[0]) == 3
    assert rewards[1] == rewards[3] and len(set(rewards)) == 3


@pytest.mark.slow
@pytest.mark.dask
def test_a_test_seed_derives_seeds_with_their_own_anchors(short_tasks):
    benchmark("Greedy", "niche-v1", workers=1)
    with create_dask_cluster() as cluster:
        options = {"test_seed": 7, "scheduler": cluster.scheduler_address}
        rows = benchmark(["Random", "Reference"], "niche-v1", **options)
    assert rows["score"].tolist() == pytest.approx([0, 100])
    runs = evaluate("Random", protocol.derive_test_seeds(7), preset="niche-v1")
    assert rows["mean_reward"][0] == pytest.approx(runs["mean_reward"].mean())
    assert protocol.derive_test_seeds(7)[0] == 0xEE7AF3C9DF2535445DC110716EC92AED
