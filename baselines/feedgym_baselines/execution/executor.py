"""The executor, which runs jobs in this process, in local workers or on a Dask cluster.

A job is a function without arguments. No job is retried, or moved to another process on failure.
"""

import contextlib
import functools
import logging
import math
import multiprocessing
import os
import sys
import time
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, Self

import loky
import psutil
from tqdm import tqdm

import feedgym
from feedgym_baselines.execution import workers as worker_pool
from feedgym_baselines.execution.serialization import Snapshot, serialize
from feedgym_baselines.execution.workers import Failure, Task, call_job
from feedgym_baselines.extras import require_extra

Job = Callable[[], Any]

# The remaining work, in seconds, from which new workers and idle workers save time.
_MIN_SECONDS_FOR_NEW_WORKERS, _MIN_SECONDS_FOR_IDLE_WORKERS = 3.0, 0.1
_MAX_LOADING_SECONDS = 3.0  # the first job's allowance for imports and kernel loading
_MAX_SECONDS_FOR_THREADS = 5.0  # above it, processes scale to more cores
_MAX_CLUSTER_TASKS = 1000


class Executor:
    """A context manager, which stops unfinished jobs on exit.

    Args:
        workers: The number of local processes; 1 means this process. None means one for each
            core, as far as memory allows, and 1 inside another pool's worker.
        scheduler: The address of a Dask cluster to use instead.
        progress: Whether to show a progress bar.
    """

    def __init__(
        self, workers: int | None = None, scheduler: str | None = None, progress: bool = False
    ) -> None:
        if workers is not None and (not isinstance(workers, int) or workers < 1):
            raise ValueError(f"workers must be an int of at least 1, not {workers!r}")
        if scheduler is not None:
            require_extra("dask", "a scheduler", "distributed")
        self._workers, self.scheduler, self._progress = workers, scheduler, progress
        self._is_automatic = workers is None and scheduler is None
        self._id, self._cleanup = uuid.uuid4().hex, contextlib.ExitStack()
        self._logged_warnings: set[str] = set()

    def __enter__(self) -> Self:
        self._cleanup.callback(worker_pool.release_workers, self._id)
        return self

    def __exit__(self, *_: Any) -> None:
        self._cleanup.close()

    def run_all(self, jobs: Sequence[Job], **options: Any) -> list[Any]:
        """Return the results in order, or raise the first error. `options` go to `iterate`."""
        results = {}
        with contextlib.closing(self.iterate(jobs, **options)) as outcomes:
            for index, outcome in outcomes:
                if isinstance(outcome, Failure):
                    raise outcome.to_exception()
                results[index] = outcome
        return [results[index] for index in range(len(jobs))]

    def iterate(
        self,
        jobs: Sequence[Job],
        min_job_seconds: float = math.inf,
        job_bytes: float = 1,
        releases_gil: bool = False,
        **bar_options: Any,
    ) -> Generator[tuple[int, Any], None, None]:
        """Yield each job's index with its result or a Failure, in order of completion.

        With the default `workers`, jobs run in this process until workers would save time, based
        on `min_job_seconds` and the last job's duration. `job_bytes` is a job's peak memory.
        Short work that `releases_gil` runs on threads, which start at once.
        """
        worker_count = self._count_workers(job_bytes)
        bar_options = {"unit": "run", "disable": not (self._progress and jobs), **bar_options}
        total = bar_options.get("initial", 0) + len(jobs)
        is_short = len(jobs) * min_job_seconds < _MAX_SECONDS_FOR_THREADS
        if self._is_automatic and releases_gil and is_short and min(worker_count, len(jobs)) > 1:
            threads: Any = self._cleanup.enter_context(ThreadPoolExecutor(worker_count))
            submit = functools.partial(threads.submit, call_job)
            outcomes = _submit_all(submit, jobs, 0, worker_count)
        else:
            outcomes = self._dispatch_jobs(jobs, worker_count, min_job_seconds)
        yield from tqdm(outcomes, total=total, **bar_options)

    def _count_workers(self, job_bytes: float) -> int:
        if not self._is_automatic:
            return _MAX_CLUSTER_TASKS if self.scheduler else self._workers or 1
        if multiprocessing.parent_process():
            return 1
        return max(1, min(loky.cpu_count(), int(psutil.virtual_memory().available // job_bytes)))

    def _dispatch_jobs(
        self, jobs: Sequence[Job], worker_count: int, min_job_seconds: float
    ) -> Iterator[tuple[int, Any]]:
        first_remote, job_seconds = 0, min_job_seconds
        while first_remote < len(jobs):
            if self._needs_workers(worker_count, len(jobs) - first_remote, job_seconds):
                break
            start = time.perf_counter() + _MAX_LOADING_SECONDS * (first_remote == 0)
            outcome = call_job(jobs[first_remote])
            job_seconds = max(min_job_seconds, time.perf_counter() - start)
            yield first_remote, outcome
            first_remote += 1
        yield from _submit_all(self._submit_job, jobs, first_remote, worker_count)

    def _needs_workers(self, worker_count: int, job_count: int, job_seconds: float) -> bool:
        if worker_count == 1 or not self._is_automatic or job_seconds == math.inf:
            return worker_count > 1
        has_idle = worker_pool.count_idle_workers() > 1
        threshold = _MIN_SECONDS_FOR_IDLE_WORKERS if has_idle else _MIN_SECONDS_FOR_NEW_WORKERS
        return job_count > 1 and job_count * job_seconds > threshold

    def _submit_job(self, job: Job) -> "Future[Any]":
        snapshot = serialize(job)
        if snapshot.shared:
            return self._run_unpicklable(job, snapshot)
        task = Task(snapshot, self._id, list(sys.path))
        if self.scheduler:
            return self._cluster.submit(_run_on_cluster, task, feedgym.__version__)
        return worker_pool.submit_task(
            task._replace(directory=os.getcwd(), variables=dict(os.environ))
        )

    def _run_unpicklable(self, job: Job, snapshot: Snapshot) -> "Future[Any]":
        type_name = type(next(iter(snapshot.shared.values()))).__name__
        message = f"the policy or a hook has a {type_name}, which cannot be sent to a worker"
        if not self._is_automatic:
            raise ValueError(f"{message}: create it in the policy's reset, or pass workers=1")
        if message not in self._logged_warnings:
            self._logged_warnings.add(message)
            logging.getLogger("feedgym").warning(f"{message}, so its runs execute serially")
        future: Future[Any] = Future()
        future.set_result(call_job(job))
        return future

    @functools.cached_property
    def _cluster(self) -> Any:
        from distributed import Client

        client = self._cleanup.enter_context(Client(self.scheduler, set_as_default=False))
        self._cleanup.callback(client.run, worker_pool.release_workers, self._id, on_error="ignore")
        executor = client.get_executor(pure=False)
        self._cleanup.callback(executor.shutdown, wait=False)  # cancels the queued tasks
        return executor


def _submit_all(
    submit: "Callable[[Job], Future[Any]]", jobs: Sequence[Job], first_index: int, max_running: int
) -> Iterator[tuple[int, Any]]:
    running: dict[Future[Any], int] = {}
    finished: list[tuple[int, Any]] = []
    for index in range(first_index, len(jobs)):
        running[submit(jobs[index])] = index
        yield from finished  # after submitting, so that no worker waits for the consumer
        finished = _pop_finished(running) if len(running) >= max_running else []
    yield from finished
    while running:
        yield from _pop_finished(running)


def _pop_finished(running: "dict[Future[Any], int]") -> list[tuple[int, Any]]:
    finished = wait(running, return_when=FIRST_COMPLETED).done
    return [(running.pop(future), _get_outcome(future)) for future in finished]


def _get_outcome(future: "Future[Any]") -> Any:
    if future.cancelled():
        return Failure("the cluster cancelled the job")
    error = future.exception()
    return Failure(f"{type(error).__name__}: {error}") if error else future.result()


def _run_on_cluster(task: Task, version: str) -> Any:
    """In a child process, because Dask's own threads draw from the global `random`."""
    if version != feedgym.__version__:
        return Failure(f"the worker has feedgym {feedgym.__version__}, not {version}")
    return worker_pool.submit_task(task).result()
