"""Saved rankers, and the pretrained ones."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import feedgym
import feedgym_training
from feedgym_baselines import PAPER_POLICIES, evaluate
from feedgym_training import list_rankers, load_ranker, save_ranker
from feedgym_training.rankers import storage
from feedgym_training.rankers.storage import encode_tensors, read_tensors
from feedgym_training.seeds import get_validation_seeds
from tests.support.scenarios import SMALL

STORED_RUN = Path(__file__).parents[1] / "fixtures" / "training_run_v1"


@pytest.mark.slow
@pytest.mark.parametrize("task", feedgym.TASKS)
def test_pretrained_ranker_outperforms_greedy_on_each_task(task):
    assert task in list_rankers() and load_ranker(task).about["run"]["preset"] == task
    days = 10 if task == "fair-v1" else 60  # the slowest task; its gain is immediate
    learned, greedy = evaluate([f"ranker:{task}", "Greedy"], 1, preset=task, days=days)[
        "mean_reward"
    ]
    assert learned > greedy + 0.04


@pytest.mark.slow
@pytest.mark.parametrize("name", ["paper-fair", "realistic-fair", "realistic-capped"])
@pytest.mark.parametrize(
    "topology", ["erdos_renyi", nx.powerlaw_cluster_graph(300, 5, 0.5, seed=0)], ids=["ER", "given"]
)
def test_pretrained_rankers_outperform_paper_policies_on_other_graphs(name, topology):
    ranker = load_ranker(name)
    training_run = ranker.about["run"]
    settings = {"preset": training_run["preset"], "topology": topology, "n_users": 300, "days": 10}
    runs = evaluate([ranker, *PAPER_POLICIES], 1, **settings).set_index("policy")
    (gini,) = {*training_run["reward"], *training_run["at_most"]} - {"relevance", "engagement"}
    assert runs["relevance"].idxmax() == runs[gini].idxmin() == name


@pytest.mark.slow
def test_evaluating_a_ranker_does_not_import_torch():
    code = "from feedgym_baselines import evaluate; import sys, feedgym_training.cli;"
    code += "evaluate('ranker:paper-fair', 1, days=1); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_saved_ranker_round_trips_and_requires_overwrite_to_replace(tmp_path):
    ranker, path = load_ranker("paper-fair"), tmp_path / "new" / "paper-fair.safetensors"
    save_ranker(ranker, path)
    assert evaluate(f"ranker:{path}", 1, **SMALL).equals(evaluate(ranker, 1, **SMALL))
    with pytest.raises(ValueError, match="overwrite=True"):
        save_ranker("ranker:realistic-fair", path)
    assert load_ranker(path).about == ranker.about
    save_ranker("ranker:realistic-fair", path, overwrite=True)
    assert load_ranker(path).about["run"]["preset"] == "realistic"


@pytest.mark.slow
@pytest.mark.torch
@pytest.mark.parametrize(("version", "preset"), [(1, "paper"), (2, "realistic")])
def test_stored_run_evaluates_and_resumes(tmp_path, version, preset):
    directory = shutil.copytree(STORED_RUN.with_name(f"training_run_v{version}"), tmp_path / "run")
    ranker, settings = load_ranker(directory), {**SMALL, "preset": preset}
    relevance = evaluate(ranker, get_validation_seeds(3), **settings)["relevance"].mean()
    assert relevance == pytest.approx(ranker.about["validation"]["relevance"], abs=0.002)
    options = {"episodes": ranker.about["episodes"] + 1, "out": directory, "resume": True}
    with pytest.raises(ValueError, match="half_life_hours was"):  # a setting that format 1 lacks
        feedgym_training.train(**settings, **options, half_life_hours=5)
    model = feedgym_training.train(**settings, **options, progress=False)
    assert model.policy.about["episodes"] == options["episodes"]


class FailsWhenUnpickled:
    def __reduce__(self):
        return pytest.fail, ("the file was unpickled",)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        pickle.dumps(FailsWhenUnpickled()),
        (STORED_RUN / "ranker.safetensors").read_bytes()[:-9],
    ],
)
def test_non_ranker_files_are_rejected(tmp_path, content):
    (tmp_path / "x").write_bytes(content)
    with pytest.raises(ValueError, match="not a feedgym ranker"):
        load_ranker(tmp_path / "x")


@pytest.mark.parametrize(
    "corruption",
    [{"biases.0": np.zeros(3, np.float32)}, {"biases.2": np.full(3, np.nan, np.float32)}],
)
def test_corrupt_weights_are_rejected(tmp_path, corruption):
    arrays, header = read_tensors(STORED_RUN / "ranker.safetensors", "ranker")
    (tmp_path / "x").write_bytes(encode_tensors("ranker", arrays | corruption, **header))
    with pytest.raises(ValueError, match="corrupt ranker"):
        load_ranker(tmp_path / "x")


def test_directory_shadowed_by_a_pretrained_name_warns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(STORED_RUN, "paper-fair")
    with pytest.warns(UserWarning, match="pass ./paper-fair"):
        load_ranker("paper-fair")
    assert load_ranker("./paper-fair").about["episodes"] == 2


def test_load_and_save_errors_name_their_cause(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", 99)
        (tmp_path / "later").write_bytes(encode_tensors("ranker", {}))
    for source, message in [
        ("paper-far", "did you mean 'paper-fair'"),
        (tmp_path, "has no ranker.safetensors"),
        (tmp_path / "later", "format_version 99"),
        (STORED_RUN / "checkpoint.safetensors", "is a checkpoint, not a ranker"),
    ]:
        with pytest.raises(ValueError, match=message):
            load_ranker(source)
    with pytest.raises(ValueError, match="RankerPolicy"):
        save_ranker("FP", tmp_path / "fp")


@pytest.mark.torch
@pytest.mark.parametrize(
    ("content", "message"),
    [("corrupt", "checkpoint.safetensors is damaged"), ("newer", "format_version 99")],
)
def test_unreadable_checkpoint_is_rejected_and_preserved(tmp_path, content, message):
    data = encode_tensors("checkpoint", {}, format_version=99) if content == "newer" else b"x"
    (path := tmp_path / "checkpoint.safetensors").write_bytes(data)
    with pytest.raises(ValueError, match=message):
        feedgym_training.train(**SMALL, out=tmp_path, resume=True)
    assert path.read_bytes() == data
