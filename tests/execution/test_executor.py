"""Job placement, and the handling of job and worker failures."""

import functools
import multiprocessing
import os
import random
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import psutil
import pytest

from feedgym_baselines import PAPER_POLICIES, ab_test, evaluate
from feedgym_baselines.execution.executor import Executor
from feedgym_baselines.execution.workers import Failure
from tests.support.clusters import create_dask_cluster

SETTINGS = {"n_users": 40, "activity": 0.3, "days": 1, "feed_size": 4, "preset": "realistic"}


def run_all(jobs, workers=None, scheduler=None, **options):
    with Executor(workers, scheduler) as executor:
        return executor.run_all(jobs, **options)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_results_are_in_order_and_errors_keep_their_type(workers):
    class LocalError(Exception):
        pass

    def fail():
        raise LocalError("why")

    squares = [functools.partial(pow, base, 2) for base in range(9)]
    assert run_all(squares, workers) == [base * base for base in range(9)]
    with pytest.raises(LocalError, match="why"):
        run_all([fail], workers)
    with pytest.raises(ValueError, match="SystemExit"):
        run_all([sys.exit], workers)


def test_requested_workers_are_used_and_short_jobs_run_in_process_by_default():
    assert run_all([os.getpid] * 4, 1) == [os.getpid()] * 4
    process_ids = set(run_all([os.getpid] * 4, 2))
    assert len(process_ids) == 2 and os.getpid() not in process_ids
    assert run_all([os.getpid] * 4, min_job_seconds=0) == [os.getpid()] * 4
    assert run_all([os.getpid] * 4, job_bytes=1e18) == [os.getpid()] * 4


@pytest.mark.slow
def test_evaluate_runs_in_workers_and_gives_the_same_table():
    policies = ["LR", "Greedy(strength=1)", "Factorisation"]
    caller_id = os.getpid()
    serial, parallel = (evaluate(policies, 3, workers=count, **SETTINGS) for count in (1, 2))
    pd.testing.assert_frame_equal(parallel, serial, check_exact=True)

    def fail_in_worker(obs):
        assert os.getpid() == caller_id, "in a worker"
        return obs["mask"]

    with pytest.raises(AssertionError, match="in a worker"):
        evaluate(fail_in_worker, 3, workers=2, **SETTINGS)


@pytest.mark.slow
def test_compiled_policies_give_the_same_table_on_threads():
    threaded, serial = (evaluate(PAPER_POLICIES, 4, workers=n, **SETTINGS) for n in (None, 1))
    pd.testing.assert_frame_equal(threaded, serial, check_exact=True)


@pytest.mark.slow
def test_a_killed_job_is_not_retried_and_does_not_fail_other_jobs(tmp_path):
    def run(index):
        with (tmp_path / "calls").open("a") as file:
            file.write(str(index))
        if index == 1:
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return os.getpid()

    with Executor(2) as executor:
        outcomes = dict(executor.iterate([functools.partial(run, index) for index in range(6)]))
    assert "ran out of memory" in outcomes.pop(1).error
    assert not any(
        isinstance(outcome, Failure) or outcome == os.getpid() for outcome in outcomes.values()
    )
    assert sorted((tmp_path / "calls").read_text()) == list("012345")


@pytest.mark.slow
def test_an_error_stops_the_other_workers(tmp_path):
    def sleep():
        (tmp_path / f"{os.getpid()}.pid").touch()
        time.sleep(100)

    def fail():
        while not any(tmp_path.iterdir()):
            time.sleep(0.01)
        raise KeyError

    with pytest.raises(KeyError):
        run_all([sleep, fail], 2)
    assert not psutil.pid_exists(int(next(tmp_path.iterdir()).stem))


@pytest.mark.slow
def test_an_idle_worker_inherits_the_working_directory_and_environment(tmp_path, monkeypatch):
    run_all([int] * 2, 2)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WEIGHT", "3")
    assert run_all([lambda: (os.getcwd(), os.environ["WEIGHT"])], 2) == [(str(tmp_path), "3")]


@pytest.mark.slow
def test_evaluate_can_be_called_from_several_threads():
    def score_randomly(obs):
        return obs["features"][..., 0] * (random.random() - 0.5)

    def run(workers):
        return evaluate(["LR", score_randomly], 4, workers=workers, **SETTINGS)

    with ThreadPoolExecutor(3) as threads:
        tables = list(threads.map(run, [1, 2, None, 2, 1, None], timeout=300))
    assert all(table.equals(run(1)) for table in tables)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_an_experiment_runs_inside_a_multiprocessing_pool(workers):
    run = functools.partial(ab_test, "RC", "P", seeds=2, **SETTINGS)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply_async(run, kwds={"workers": workers}).get(300).equals(run(workers=1))


@pytest.mark.slow
@pytest.mark.dask
def test_the_global_rng_is_isolated_on_a_cluster():
    def sum_draws():
        random.seed(1)
        return sum(random.random() for _ in range(300_000))

    expected = sum_draws()  # before the cluster's threads start to draw in this process
    with create_dask_cluster() as cluster:
        assert run_all([sum_draws] * 6, scheduler=cluster.scheduler_address) == [expected] * 6
        with pytest.raises(ValueError, match="the worker process died"):
            run_all([functools.partial(os._exit, 1)], scheduler=cluster.scheduler_address)


def test_a_worker_import_error_names_the_module(monkeypatch):
    module = type(sys)("only_in_memory")
    exec("def get_answer(): return 7", vars(module))
    monkeypatch.setitem(sys.modules, "only_in_memory", module)
    with pytest.raises(ValueError, match=r"cannot import 'only_in_memory'.*pickle_by_value"):
        run_all([module.get_answer], 2)
