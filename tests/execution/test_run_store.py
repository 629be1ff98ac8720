"""Stored runs are reused only if a replay reproduces them."""

import errno
import functools
import os
import subprocess
import sys

import numpy as np
import pytest

import feedgym
from feedgym_baselines import Policy, evaluate, run_experiment
from feedgym_baselines.execution.directories import lock_directory
from feedgym_baselines.execution.executor import Executor
from feedgym_baselines.execution.records import describe_scenario, describe_settings
from feedgym_baselines.execution.store import StoredJob, run_and_store
from feedgym_baselines.studies import Study, run_study
from tests.support import scenarios


def store_values(directory, values, prefixes=None):
    """Store `values` by seed. Return them as they are read, and the calls that were made."""
    calls = []

    def replay_prefix(seed):
        calls.append(f"prefix {seed}")
        return (prefixes or {}).get(seed, "")

    def run(seed):
        calls.append(f"run {seed}")
        return {"value": values[seed], "prefix": (prefixes or {}).get(seed, "")}

    jobs = [
        StoredJob(
            {"policy": "mine"},
            seed,
            *(functools.partial(function, seed) for function in (run, replay_prefix)),
        )
        for seed in values
    ]
    return "".join(record["value"] for record in run_and_store(jobs, Executor(1), directory)), calls


def test_resuming_replays_one_run_and_a_prefix_of_the_others(tmp_path):
    store_values(tmp_path, dict(enumerate("abc")))
    values, calls = store_values(tmp_path, dict(enumerate("abcde")))
    assert (values, calls) == ("abcde", ["run 0", "prefix 1", "prefix 2", "run 3", "run 4"])


@pytest.mark.parametrize(("edited", "prefixes"), [("xyz", None), ("ayz", {2: "changed"})])
def test_any_difference_invalidates_the_whole_batch(tmp_path, edited, prefixes):
    store_values(tmp_path, dict(enumerate("abc")))
    assert store_values(tmp_path, dict(enumerate(edited)), prefixes)[0] == edited
    assert len(list(tmp_path.glob("earlier/runs/*.json"))) == 3


def test_runs_of_two_versions_do_not_verify_each_other(tmp_path):
    store_values(tmp_path, {2: "a", 3: "a"}), store_values(tmp_path, {0: "b", 1: "b"})
    assert store_values(tmp_path, dict.fromkeys(range(4), "b"))[0] == "bbbb"


def test_a_full_disk_error_names_the_run_and_preserves_other_runs(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    store_values(tmp_path, {0: "a"})
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"space.*runs.*json"):
        patch.setattr(os, "fsync", fail)
        store_values(tmp_path, {0: "a", 1: "b"})
    assert len(list((tmp_path / "runs").iterdir())) == 1


class FileConfiguredPolicy(Policy):
    def __init__(self, path):
        self.path = path

    def reset(self, seed):
        self.feature_name = self.path.read_text().split()[seed]

    def score(self, obs):
        return feedgym.feature(obs, self.feature_name)


def test_an_edit_that_changes_only_a_later_seed_is_detected(tmp_path):
    policy = FileConfiguredPolicy(tmp_path / "features.txt")
    for text in ("age age age", "age age popularity"):
        policy.path.write_text(text)
        runs = run_study(Study(policy, 3, **scenarios.DENSE), tmp_path / "out", workers=1).runs
        assert runs["relevance"].equals(evaluate(policy, 3, **scenarios.DENSE)["relevance"])


def retrieve_top(column, state, first=0, second=0):
    values = getattr(state, column)[state.live] * (first - second or 1)
    return state.live[np.argsort(-values, kind="stable")]


def score_by_pool(obs):
    return feedgym.feature(obs, "rank_mine")


HOOK_VARIANTS = {
    name: scenarios.DENSE
    | {"custom_pools": {"mine": functools.partial(retrieve_top, column, **order)}}
    for name, column, order in (
        ("likes", "likes", {}),
        ("newest", "created", {"first": 2, "second": 1}),
        ("oldest", "created", {"first": 1, "second": 2}),
    )
}


@pytest.mark.slow
def test_variants_that_differ_only_in_a_hook_have_distinct_runs(tmp_path):
    tables = [evaluate(score_by_pool, 2, **settings) for settings in HOOK_VARIANTS.values()]
    expected = [value for table in tables for value in table["creator_gini"]]
    assert len({table["creator_gini"].mean() for table in tables}) == 3
    for _ in range(2):
        study = Study(score_by_pool, 2, variants=HOOK_VARIANTS)
        assert run_study(study, tmp_path, workers=1).runs["creator_gini"].tolist() == expected


@pytest.mark.slow
def test_alternatives_that_differ_only_in_a_hook_have_distinct_runs(tmp_path):
    options = {"seeds": 2, "workers": 1, "alternatives": HOOK_VARIANTS, **HOOK_VARIANTS["likes"]}
    table = run_experiment("RC", score_by_pool, tmp_path, **options).alternatives
    actual = table[table["metric"] == "creator_gini"].set_index("world")["treatment"]
    for name, settings in HOOK_VARIANTS.items():
        expected = evaluate(score_by_pool, 2, **settings)["creator_gini"].mean()
        assert actual[name] == pytest.approx(expected)


@pytest.mark.slow
def test_lock_directory_rejects_a_second_writer_and_foreign_files(tmp_path):
    code = f"from {lock_directory.__module__} import *\nwith lock_directory('.', 'manifest'): ..."
    with lock_directory(tmp_path, "manifest") as is_resuming, lock_directory(tmp_path, "manifest"):
        other = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
        assert not is_resuming and b"another command is writing" in other.stderr
        (tmp_path / "manifest").touch()
    with lock_directory(tmp_path, "manifest") as is_resuming:
        assert is_resuming
    with (
        pytest.raises(ValueError, match="contains manifest but no other"),
        lock_directory(tmp_path, "other"),
    ):
        pass


def test_stored_settings_match_after_a_release_adds_one():
    scenario = feedgym.make_scenario(preset="published", days=3)
    stored = scenario.settings.model_dump()
    del stored["min_presence"]
    described = {"preset": "published", "days": 3, "graph": None}
    assert describe_settings(stored, None) == describe_scenario(scenario) == described
