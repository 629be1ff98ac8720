"""A policy gives the step loop's result on every route, or is rejected with the cause."""

import functools
import importlib
import itertools
import random
import sys
import threading

import gymnasium
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import feedgym
from feedgym import feature
from feedgym_baselines import (
    Policy,
    ab_test,
    evaluate,
    impression_log,
    make_env,
    record_dataset,
    simulate,
)
from feedgym_baselines.cli.app import build_app
from feedgym_baselines.evaluation.run import Run
from feedgym_baselines.studies import Study, read_study, run_study
from tests.support.clusters import create_dask_cluster
from tests.support.scenarios import assert_same_run, run_episode

SETTINGS = {"n_users": 40, "activity": 0.3, "days": 1, "feed_size": 4, "preset": "realistic"}
COLUMNS = [*feedgym.METRICS, "fallback_share", "mean_reward", "feeds"]

# The parts of a random policy, as (written, read). None has a `reset` that clears its state.
INSTANCE_STATES = [
    ("self.memory", "self.memory"),
    ("self.row", "self.table[0]"),
    ("self.table[:, ::-1][1]", "self.reversed_row"),
    ("self.get_memory()", "self.get_memory()"),
]
SCRIPT_STATES = [(state, state) for state in ("self.of_class", "MEMORY", "get_memory()")]
IMPORTED_STATES = [
    (state, state) for state in ("helper.memory", "__import__('route_helper').memory")
]
NOISES = (
    "0",
    "np.random.random(shape)",
    "np.reshape([random.random() for _ in range(shape[0] * shape[1])], shape)",
    "draw_uniform(size=shape)",
    "self.generator.random(shape)",
)
DECLARATIONS = ("pass", "features = ('age',)", "pools, features = ('random', 'popular'), ('age',)")
CLASS_HEADERS = (
    "class Random{index}(Policy):",
    "@dataclass(slots=True)\nclass Random{index}(Policy):\n    scale: float = 1.0",
    "class Random{index}(Policy, Generic[T]):",
)
TEMPLATE = """
    identities, of_class = True, np.zeros(40)
    {declaration}

    def __init__(self):
        self.memory, self.table, self.scale = np.zeros(40), np.zeros((2, 40)), 1.0
        self.row, self.reversed_row = self.table[0], self.table[1, ::-1]
        self.get_memory = (lambda memory: lambda: memory)(np.zeros(40))
        self.generator = np.random.default_rng({index})

    name = "Random{index}"

    def score(self, obs):
        shape, age = obs["mask"].shape, feature(obs, "age")
        {written}[obs["reader_ids"][0]] += 0.5
        return np.sin({read}[obs["creator_ids"]]) + (age - age.mean()) ** 2 + {noise}
"""
RETRIEVE = """
    def retrieve(self, state):
        return state.live[np.argsort(np.cos({read}[state.author[state.live]]), kind="stable")]
"""
UPDATE = """
    def update(self, feedback):
        np.add.at({written}, feedback.creator, feedback.outcome + feedback.examined / 3)
"""
HEADER = """
import random
from dataclasses import dataclass
from typing import Generic, TypeVar
import numpy as np
from numpy.random import uniform as draw_uniform
import route_helper as helper
from feedgym import feature
from feedgym_baselines import Policy
T, MEMORY = TypeVar("T"), np.zeros(40)
get_memory = (lambda memory: lambda: memory)(np.zeros(40))
"""


def generate_policies(states):
    """Return source with each state in each class type, combined randomly with the other parts."""
    rng, source = random.Random(11), HEADER
    for index, ((written, read), header) in enumerate(itertools.product(states, CLASS_HEADERS)):
        children = {"noise": rng.choice(NOISES), "declaration": rng.choice(DECLARATIONS)}
        text = header + TEMPLATE + RETRIEVE * (rng.random() < 0.6) + UPDATE * (rng.random() < 0.7)
        source += text.format(index=index, written=written, read=read, **children)
    return source


@pytest.fixture
def load_policies(tmp_path, monkeypatch):
    """Executes source anew, as a script or as an importable module, and returns its policies."""
    (tmp_path / "route_helper.py").write_text("import numpy as np\nmemory = np.zeros(40)\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)

    def unload_modules():
        for name in ("route_helper", "route_policies"):
            sys.modules.pop(name, None)

    def load_source(source, is_module):
        unload_modules()
        if is_module:
            (tmp_path / "route_policies.py").write_text(source)
            importlib.invalidate_caches()
            namespace = vars(importlib.import_module("route_policies"))
        else:
            exec(source, namespace := {"__name__": "__main__"})
        return [value() for name, value in namespace.items() if name.startswith("Random")]

    yield load_source
    unload_modules()


def assert_same_table(runs, expected):
    keys = ["policy", "seed"]
    runs = runs.set_index(keys).loc[expected.set_index(keys).index]
    np.testing.assert_allclose(runs[COLUMNS].to_numpy(float), expected[COLUMNS], rtol=1e-12)


@pytest.mark.slow
@pytest.mark.dask
@pytest.mark.parametrize("is_module", [False, True], ids=["script", "module"])
def test_random_stateful_policies_have_one_result_on_every_route(
    load_policies, tmp_path, is_module
):
    source = generate_policies(INSTANCE_STATES + SCRIPT_STATES * (not is_module))
    policies = load_policies(source, is_module)
    expected = evaluate(policies, 2, workers=1, **SETTINGS)
    assert expected["relevance"].nunique() > len(policies)

    reordered = evaluate(["Greedy", *policies[::-1]], [7, 1, 0], workers=1, **SETTINGS)
    assert_same_table(reordered, expected)
    assert_same_table(evaluate(policies, 2, workers=2, **SETTINGS), expected)
    study = Study(policies, 2, **SETTINGS)
    for workers in (1, None):
        assert_same_table(run_study(study, tmp_path / "study", workers=workers).runs, expected)
    assert not (tmp_path / "study" / "earlier").exists()
    with create_dask_cluster() as cluster:
        address = cluster.scheduler_address
        assert_same_table(evaluate(policies, 2, scheduler=address, **SETTINGS), expected)
    if is_module:
        texts = [f"route_policies:{policy.name}" for policy in policies]
        settings_toml = "\n".join(f"{name} = {value!r}" for name, value in SETTINGS.items())
        (tmp_path / "study.toml").write_text(
            f"seeds=2\npolicies={texts}\n[settings]\n{settings_toml}"
        )
        assert_same_table(run_study(read_study("study.toml"), workers=2).runs, expected)
        options = [f"--{name.replace('_', '-')}={value}" for name, value in SETTINGS.items()]
        command = ["evaluate", *texts, "--seeds=2", "--workers=1", "--csv=runs.csv", *options]
        assert CliRunner().invoke(build_app(), command, catch_exceptions=False).exit_code == 0
        assert_same_table(pd.read_csv("runs.csv"), expected)

    for index, run in enumerate(expected[expected["seed"] == 1].iloc):
        policy = load_policies(source, is_module)[index]
        env = make_env(policy, **SETTINGS)
        if env.scenario.has_hooks and index % 2:
            env = gymnasium.make(env.spec)
        assert_same_run(run, *run_episode(env, policy, seed=1))


@pytest.mark.slow
@pytest.mark.dask
@pytest.mark.parametrize("is_module", [False, True], ids=["script", "module"])
def test_state_that_is_not_copied_is_rejected_on_every_route(
    load_policies, tmp_path, monkeypatch, is_module
):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    source = generate_policies(IMPORTED_STATES + SCRIPT_STATES * is_module)
    policies = load_policies(source, is_module)
    routes = [
        lambda policy: evaluate(policy, 1, **SETTINGS),
        lambda policy: ab_test("RC", policy, seeds=2, workers=1, **SETTINGS),
        lambda policy: impression_log(policy, 2, **SETTINGS),
        lambda policy: simulate(policy, **SETTINGS),
        lambda policy: record_dataset("leak-v0", policy, **SETTINGS),
    ]
    for policy, route in zip(policies, itertools.cycle(routes)):
        with pytest.raises(ValueError, match=f"{policy.name}.* is not repeatable.*instance attr"):
            route(policy)
    with create_dask_cluster() as cluster:
        for route in ({"workers": 1}, {"workers": 2}, {"scheduler": cluster.scheduler_address}):
            with pytest.raises(ValueError, match="is not repeatable") as raised:
                run_study(Study(policies, 1, **SETTINGS), **route)
            assert len(raised.value.results.failures) == len(policies)


def test_unseeded_randomness_is_rejected():
    with pytest.raises(ValueError, match="unseeded generator"):
        evaluate(lambda obs: np.random.default_rng().random(obs["mask"].shape), 1, **SETTINGS)


SIGNED_AGE = """
import sqlite3
from feedgym import feature
from feedgym_baselines import Policy
DATABASE, SIGN = sqlite3.connect(":memory:"), {sign}
class RandomSign(Policy):
    def score(self, obs):
        return bool(DATABASE) * SIGN * feature(obs, "age")
"""


@pytest.mark.slow
def test_workers_follow_edits_and_reject_values_set_only_in_the_caller(load_policies):
    newest_first = evaluate("RC", 2, **SETTINGS)["relevance"]
    for sign in ("1", "-1"):
        (policy,) = load_policies(SIGNED_AGE.format(sign=sign), is_module=True)
        relevance = evaluate(policy, 2, workers=2, **SETTINGS)["relevance"]
        assert relevance.equals(newest_first) == (sign == "-1")
    sys.modules["route_policies"].SIGN = 1
    assert not evaluate(policy, 2, workers=1, **SETTINGS)["relevance"].equals(newest_first)
    with pytest.raises(ValueError, match="workers import again"):
        evaluate(policy, 2, workers=2, **SETTINGS)


def test_a_script_class_still_reads_the_scripts_globals_afterwards():
    exec(SIGNED_AGE.format(sign=1), script := {"__name__": "__main__"})
    policy, newest_first = script["RandomSign"](), evaluate("RC", 1, **SETTINGS)["relevance"]
    assert not evaluate(policy, 1, **SETTINGS)["relevance"].equals(newest_first)
    script["SIGN"] = -1
    assert evaluate(policy, 1, **SETTINGS)["relevance"].equals(newest_first)


class Counter(Policy):
    """Ranks by the array `read`, and learns by writing to `written`."""

    identities, features = True, ()

    def __init__(self, written, read):
        self.written, self.read = written, read

    def score(self, obs):
        return -np.asarray(self.read).ravel()[obs["creator_ids"]]

    def update(self, feedback):
        np.add.at(np.asarray(self.written), feedback.creator, 1)


GLOBAL_COUNTER = Counter(*[np.zeros(40)] * 2)


def retrieve_least_shown(state):
    return state.live[np.argsort(GLOBAL_COUNTER.read[state.author[state.live]], kind="stable")]


def test_a_hook_that_reaches_the_policy_through_a_global_is_rejected():
    settings = SETTINGS | {"custom_pools": {"mine": retrieve_least_shown}}
    message = r"modifies the global tests\.evaluation\.test_isolation\.GLOBAL_COUNTER"
    with pytest.raises(ValueError, match=message):
        evaluate(GLOBAL_COUNTER, 1, **settings)
    assert len(evaluate("RC", 1, **settings)) == 1 and not GLOBAL_COUNTER.read.any()


@pytest.mark.torch
def test_shared_memory_that_a_copy_separates_is_rejected_only_if_it_is_written():
    torch = pytest.importorskip("torch")
    array, tensor = np.zeros(40), torch.zeros(2, 40)
    for written, read in ((array, torch.from_numpy(array)), (tensor[0], tensor)):
        with pytest.raises(ValueError, match="modifies the array or tensor"):
            evaluate(Counter(written, read), 1, **SETTINGS)
    policy = Counter(np.zeros(40), (array, torch.from_numpy(array)))
    assert_same_run(
        evaluate(policy, 1, **SETTINGS).iloc[0], *run_episode(make_env(policy, **SETTINGS), policy)
    )


def test_a_lazy_copy_of_a_dataframe_stays_a_copy():
    class LazyCopy(Policy):
        def __init__(self):
            self.first = pd.DataFrame({"sign": [-1.0]})
            self.second = self.first.reset_index(drop=True)

        def score(self, obs):
            self.second.iloc[0, 0] = 1.0
            return self.first.iloc[0, 0] * feature(obs, "age")

    relevance = evaluate([LazyCopy(), "RC"], 1, **SETTINGS)["relevance"]
    assert relevance[0] == relevance[1]


MEMORY = np.zeros(40)


class ResetsGlobal(Policy):
    identities, features = True, ()

    def reset(self, seed):
        MEMORY[:] = 0

    def score(self, obs):
        return -MEMORY[obs["creator_ids"]]

    def update(self, feedback):
        np.add.at(MEMORY, feedback.creator, 1)


def test_a_global_that_reset_clears_is_valid_alone_and_rejected_in_two_arms():
    policy = ResetsGlobal()
    run = evaluate(policy, 2, **SETTINGS).iloc[1]
    assert_same_run(run, *run_episode(make_env(policy, **SETTINGS), policy, seed=1))
    with pytest.raises(ValueError, match="is not repeatable"):
        ab_test(policy, policy, seeds=2, workers=1, **SETTINGS)


class CallCounter:
    """A pool, reward term or policy whose result depends on its call count."""

    calls = 0

    def retrieve_items(self, state):
        self.calls += 1
        return np.roll(state.live, self.calls)

    def compute_term(self, state):
        self.calls += 1
        return self.calls

    def __call__(self, obs):
        return np.sin(self.calls * feature(obs, "age")) + feature(obs, "rank_mine")


@pytest.mark.slow
def test_a_policy_and_hooks_that_share_an_object_share_its_copy():
    shared = CallCounter()
    settings = SETTINGS | {
        "custom_pools": {"mine": shared.retrieve_items},
        "custom_terms": {"calls": shared.compute_term},
    }
    runs = evaluate(shared, [0, 1], **settings)
    assert shared.calls == 0
    studied = run_study(Study(shared, [1], **settings), workers=2).runs
    rewards, info = run_episode(make_env(shared, **settings), shared, seed=1)
    for run in (runs.iloc[1], studied.iloc[0]):
        assert_same_run(run, rewards, info)
        assert run["calls"] == info["calls"] > 25


def test_interleaved_runs_do_not_affect_each_other():
    def score_randomly(obs):
        return np.random.random(obs["mask"].shape) * random.random()

    scenario = feedgym.make_scenario(**SETTINGS)
    first, second = Run(score_randomly, scenario, 3), Run(score_randomly, scenario, 4)
    while not first.is_finished:
        first.simulate(5), second.simulate(2), np.random.random()
    np.testing.assert_equal(
        first.compute_metrics(), Run(score_randomly, scenario, 3).simulate().compute_metrics()
    )


def test_the_callers_global_rng_states_are_restored():
    def draw_pair():
        return random.random(), np.random.random()

    random.seed(1), np.random.seed(1)
    expected = draw_pair()
    random.seed(1), np.random.seed(1)
    evaluate(lambda obs: obs["mask"] * sum(draw_pair()), 2, **SETTINGS)
    assert draw_pair() == expected


def test_unpicklable_objects_are_shared_in_process_or_rejected(tmp_path):
    def log_and_score(file, lock, obs):
        with lock:
            file.write(".")
        return feature(obs, "age")

    with (tmp_path / "log").open("w") as file:
        policy = functools.partial(log_and_score, file, threading.Lock())
        evaluate(policy, 2, **SETTINGS)
        assert file.tell() == 5 * 24  # two runs, and three prefixes that span the whole day
        with pytest.raises(ValueError, match=r"has a TextIOWrapper.*workers=1"):
            evaluate(policy, 2, workers=2, **SETTINGS)
        assert len(run_study(Study(policy, 2, **SETTINGS)).runs) == 2
    steps = (step for step in range(100))
    with pytest.raises(ValueError, match="generator"):
        evaluate(lambda obs: obs["mask"] * next(steps), 2, **SETTINGS)
