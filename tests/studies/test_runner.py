"""Workers, failures, resuming and the stored format."""

import json
import os
import shutil
import subprocess
import sys
import time
import types
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import feedgym
from feedgym_baselines import Policy, evaluate, studies
from feedgym_baselines.studies import Study, run_study
from tests.support import scenarios
from tests.support.clusters import create_dask_cluster

STUDY_V1 = Path(__file__).parents[1] / "fixtures" / "study_v1"


def score_with_global_rng(obs):
    return np.random.random(obs["mask"].shape) + np.random.random() * obs["features"][..., 1]


class FailingPolicy(Policy):
    def __init__(self, failure):
        self.fail = failure

    def reset(self, seed):
        if seed == 1:
            self.fail()

    def score(self, obs):
        return obs["features"][..., 0]


def assert_results_equal(first, second):
    for name in ("runs", "volumes", "degrees", "ages", "nodes", "ties"):
        pd.testing.assert_frame_equal(getattr(first, name), getattr(second, name), check_exact=True)


def get_run_mtimes(directory):
    return {path.name: path.stat().st_mtime_ns for path in (directory / "runs").glob("*.json")}


@pytest.mark.slow
@pytest.mark.dask
def test_results_do_not_depend_on_the_workers():
    study = Study(
        ["LR", "Greedy(strength=1)", score_with_global_rng],
        3,
        sweep={"n_topics": [4, 5]},
        **scenarios.DENSE,
    )
    serial = run_study(study, workers=1)
    assert serial.runs["n_topics"].tolist() == [4] * 9 + [5] * 9
    assert_results_equal(serial, run_study(study, workers=2))
    with create_dask_cluster(processes=True) as cluster:
        assert_results_equal(serial, run_study(study, scheduler=cluster.scheduler_address))


def test_a_scheduler_without_dask_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ValueError, match=r"\[dask\]"):
        run_study(Study("RC", 1), scheduler="tcp://127.0.0.1:1")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("failure", "message"),
    [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: os._exit(1), "the worker process died")],
)
def test_a_failed_run_is_reported_and_other_runs_are_stored(tmp_path, failure, message):
    study = Study({"mine": FailingPolicy(failure), "RC": "RC"}, 3, **scenarios.DENSE)
    with pytest.raises(studies.FailedRuns, match=f"mine, seed 1: {message}") as error:
        run_study(study, tmp_path, workers=2)
    assert error.value.results.runs["seed"].tolist() == [0, 2, 0, 1, 2]
    assert len(get_run_mtimes(tmp_path)) == 5
    assert studies.load_results(tmp_path).failures["run"].tolist() == ["mine, seed 1"]


@pytest.mark.slow
def test_a_killed_sweep_resumes_to_the_same_results(tmp_path):
    (tmp_path / "stalling.py").write_text(
        "import os, time\n"
        "from feedgym_baselines.policies.builtin.paper import FP\n"
        "class Stalling(FP):\n"
        "    def reset(self, seed):\n"
        "        time.sleep(100 * (seed >= 2 and 'STALL' in os.environ))\n"
    )
    file, out = tmp_path / "study.toml", tmp_path / "out"
    file.write_text('policies = ["stalling:Stalling", "P"]\nseeds = 4\n[settings]\ndays = 2\n')
    command = [sys.executable, "-c", "from feedgym_baselines.cli.app import main; main()", "sweep"]
    command += [file, "--out", out, "--workers", "2"]
    with subprocess.Popen(command, env=os.environ | {"STALL": "1"}) as process:
        while len(get_run_mtimes(out)) < 2 and process.poll() is None:
            time.sleep(0.05)
        children = psutil.Process(process.pid).children()
        process.kill()
    _, remaining = psutil.wait_procs(children, timeout=10)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in remaining)

    before, study = get_run_mtimes(out), studies.read_study(file)
    assert len(before) == len(studies.load_results(out).runs) == 2
    assert_results_equal(run_study(study, out, workers=1), run_study(study, workers=1))
    assert before.items() < get_run_mtimes(out).items()


def test_runs_of_a_replaced_policy_are_archived_and_not_reused(tmp_path):
    run_study(Study({"mine": "F"}, 2, **scenarios.DENSE), tmp_path, workers=1)
    before = get_run_mtimes(tmp_path)
    results = run_study(Study({"mine": "P"}, 2, **scenarios.DENSE), tmp_path, workers=1)
    assert sorted(before.values()) == sorted(get_run_mtimes(tmp_path / "earlier").values())
    assert results.runs["relevance"].equals(evaluate("P", 2, **scenarios.DENSE)["relevance"])


@pytest.mark.slow
def test_another_sweep_or_an_edit_archives_the_previous_table(tmp_path):
    feature_file = tmp_path / "word"

    def score_from_file(obs):
        return feedgym.feature(obs, feature_file.read_text())

    out, tables = tmp_path / "out", []
    for policy, feature in (
        ("RC", "age"),
        (score_from_file, "age"),
        (score_from_file, "popularity"),
    ):
        feature_file.write_text(feature)
        results = run_study(Study(policy, 2, **scenarios.DENSE), out, workers=1)
        assert results.runs["relevance"].equals(evaluate(policy, 2, **scenarios.DENSE)["relevance"])
        tables.append(results.runs.to_csv())
        (out / "runs.csv").write_text(tables[-1])
    archived = sorted(out.glob("earlier/report-*/runs.csv"))
    assert [path.read_text() for path in archived] == tables[:2] and len(set(tables)) == 3


def test_state_shared_by_a_policy_and_a_candidate_generator_is_preserved():
    class Counter:
        rounds = 0

        def retrieve_candidates(self, state):
            self.rounds += 1
            return []

        def __call__(self, obs):
            return feedgym.feature(obs, "age") * (-1) ** self.rounds

    shared = Counter()
    settings = {"custom_pools": {"mine": shared.retrieve_candidates}, **scenarios.DENSE}
    relevance = run_study(Study(shared, 2, **settings), workers=1).runs["relevance"]
    assert relevance.equals(evaluate(shared, 2, **settings)["relevance"])
    assert not relevance.equals(evaluate(Counter(), 2, **settings)["relevance"])


def test_periods_equal_those_of_evaluate():
    study = Study(["P", "F"], 2, period_days=2, **scenarios.DENSE)
    results = run_study(study, workers=1)
    expected = evaluate(["P", "F"], 2, period_days=2, **scenarios.DENSE)
    assert expected["last_day"].tolist() == [1, 2] * 4
    pd.testing.assert_frame_equal(results.periods.drop(columns="variant"), expected)
    assert_results_equal(results, run_study(Study(["P", "F"], 2, **scenarios.DENSE), workers=1))


@pytest.mark.parametrize(
    ("policies", "sweep", "message"),
    [
        (["UCF", "UCF(neighbours=5)"], {"neighbours": [5, 9]}, r"no effect on UCF\(neighbours=5"),
        (["RC", "P"], {"neighbours": [5, 9]}, "sweep.neighbours can have no effect"),
        ("Greedy", {"record_impressions": [False, True]}, "can have no effect"),
        ("RC", {"homophily": [0, 0.5]}, "at homophily=0.5: homophily can have no effect"),
    ],
)
def test_a_sweep_without_effect_is_rejected(policies, sweep, message):
    with pytest.raises(ValueError, match=message):
        Study(policies, sweep=sweep)


def test_custom_terms_are_recorded():
    terms = {"readers": lambda state: float(len(state.readers))}
    results = run_study(Study("RC", 1, custom_terms=terms, **scenarios.DENSE), workers=1)
    expected = evaluate("RC", 1, custom_terms=terms, **scenarios.DENSE)
    assert studies.summary(results, ["readers"])["mean"][0] == expected["readers"][0]


@pytest.mark.torch
def test_a_study_accepts_a_trained_model():
    sb3 = pytest.importorskip("stable_baselines3")
    env = scenarios.make_unwrapped_env("FeedVisibilityWeights-v0", **scenarios.DENSE)
    model = sb3.PPO("MlpPolicy", env, n_steps=16, batch_size=16, n_epochs=1, seed=0)
    study = Study(model.learn(16), 1, **scenarios.DENSE)
    expected = evaluate(model, 1, **scenarios.DENSE)
    pd.testing.assert_frame_equal(
        run_study(study, workers=1).runs.drop(columns="variant"), expected
    )


@pytest.mark.torch
def test_an_edit_to_a_module_inside_a_torch_model_is_detected(tmp_path):
    net = pytest.importorskip("torch").nn.Identity()
    net.options = {"config": types.ModuleType("config")}

    def policy(obs):
        return feedgym.feature(obs, net.options["config"].FEATURE)

    for net.options["config"].FEATURE in ("age", "popularity"):
        runs = run_study(Study(policy, 2, **scenarios.DENSE), tmp_path, workers=1).runs
        assert runs["relevance"].equals(
            evaluate(policy, 2, workers=1, **scenarios.DENSE)["relevance"]
        )


def test_pandas_reads_a_stored_run(tmp_path):
    results = run_study(Study("P", [7], **scenarios.DENSE), tmp_path, workers=1)
    (path,) = (tmp_path / "runs").iterdir()
    run = pd.read_json(path, precise_float=True).iloc[0]
    assert (run["policy"], run["seed"], run["format_version"]) == ("P", 7, 3)
    assert run["package_version"] == feedgym.__version__
    assert feedgym.Settings(**run["settings"]) == feedgym.Settings(**scenarios.DENSE)
    assert pd.DataFrame(run["volumes"])["count"].equals(results.volumes["count"])


def test_format_1_loads():
    results = studies.load_results(STUDY_V1)
    assert results.runs[["policy", "seed"]].values.tolist() == [["RC", 0], ["P", 0]]
    contents = results.volumes.query("policy == 'P' and entity == 'content'")
    gini = feedgym.metrics.gini(contents["volume"].repeat(contents["count"]))
    assert results.runs["content_gini"][1] == pytest.approx(gini)
    assert studies.differences(results, ["content_gini"])["baseline"].tolist() == ["RC"]


@pytest.mark.slow
@pytest.mark.parametrize("stored", sorted(STUDY_V1.parent.glob("study_v*")), ids=lambda p: p.name)
def test_a_stored_study_reuses_the_runs_that_a_replay_verifies(tmp_path, stored):
    directory, before = shutil.copytree(stored, tmp_path / "study"), studies.load_results(stored)
    settings = feedgym.Settings(**before.settings["default"])
    study = Study({"RC": "RC", "P": "FP"}, [0, 1], settings=settings)
    results = run_study(study, directory, workers=1)
    assert_results_equal(results, run_study(study, workers=1))
    records = [json.loads(path.read_bytes())[0] for path in directory.glob("runs/*")]
    batches = {record["batch"] for record in records if record["policy"] == "RC"}
    legacy = [json.loads(path.read_bytes())[0] for path in stored.glob("runs/*")]
    legacy = next(record for record in legacy if record["policy"] == "RC")
    assert batches == {
        legacy.get("batch") or legacy["policy_digest"][:6] + legacy["hooks_digest"][:6]
    }
    assert len(records) == 4
    archived = {path.read_bytes() for path in directory.glob("earlier/runs/*")}
    (outdated,) = (path for path in stored.glob("runs/*") if b'"policy":"P"' in path.read_bytes())
    assert outdated.read_bytes() in archived  # P's run does not match FP's replay


def test_a_legacy_run_of_user_code_is_archived_and_run_again(tmp_path):
    directory = shutil.copytree(STUDY_V1.with_name("study_v2"), tmp_path / "study")
    settings = feedgym.Settings(**studies.load_results(directory).settings["default"])
    study = Study({"RC": lambda obs: -feedgym.feature(obs, "age")}, 1, settings=settings)
    run_study(study, directory, workers=1)
    (record,) = json.loads((directory / "runs" / f"{study.runs[0].id}.json").read_bytes())
    assert record["prefix"] and len(get_run_mtimes(directory / "earlier")) == 1


def test_damaged_later_and_foreign_files_are_rejected_and_unmodified(tmp_path):
    directory = shutil.copytree(STUDY_V1, tmp_path / "study")
    run = next((directory / "runs").iterdir())
    run.write_bytes(run.read_bytes()[:50])
    with pytest.raises(ValueError, match=f"{run.name} is damaged"):
        studies.load_results(directory)
    (directory / "study.json").write_text(later := json.dumps([{"format_version": 99}]))
    with pytest.raises(ValueError, match="format_version 99"):
        run_study(Study("RC", 1), directory)
    assert (directory / "study.json").read_text() == later
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(ValueError, match=r"contains report\.html but no study"):
        run_study(Study("RC", 1), tmp_path)
