"""Worker processes, in which both the local executor and Dask workers run their jobs.

Each runs one job at a time, so a process that dies fails that job and no other. They are spawned,
never forked, since a fork inherits the locks that other threads hold.
"""

import contextlib
import dataclasses
import multiprocessing
import os
import site
import sys
import sysconfig
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from typing import Any, NamedTuple

import cloudpickle
import loky
import psutil

from feedgym_baselines.execution.serialization import Snapshot

OWN_PACKAGES = frozenset({"feedgym", "feedgym_baselines", "feedgym_training"})
# Workers already use every core, and multithreaded sums depend on the thread count.
_SINGLE_THREAD_VARIABLES = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_LIBRARY_PATHS = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_IDLE_TIMEOUT_SECONDS = 60
_DIED_ERROR = "the worker process died: it crashed, or ran out of memory (if so, reduce workers)"


class Failure(NamedTuple):
    """The outcome of a job that returned no result."""

    error: str
    traceback: str = ""
    exception: Exception | None = None

    def to_exception(self) -> Exception:
        exception = self.exception or ValueError(self.error)
        if self.traceback and not exception.__traceback__:
            exception.__cause__ = Exception(f"in a worker:\n{self.traceback}")
        return exception


class Task(NamedTuple):
    job: Snapshot
    executor_id: str
    import_path: list[str]
    directory: str | None = None  # None on a cluster, whose workers keep their own environment
    variables: dict[str, str] | None = None


@dataclasses.dataclass(eq=False)
class _Worker:
    process: loky.ProcessPoolExecutor
    is_busy: bool = False
    # Set while it is busy, and once it has imported a user's module, which may be edited later.
    executor_id: str | None = None


_workers: list[_Worker] = []
_lock = threading.RLock()


def call_job(job: Callable[[], Any]) -> Any:
    """Return the job's result, or a Failure."""
    try:
        return job()
    except (Exception, SystemExit) as error:
        exception = error if isinstance(error, Exception) else None
        return Failure(f"{type(error).__name__}: {error}", traceback.format_exc(), exception)


def submit_task(task: Task) -> "Future[Any]":
    """Start the task in an idle or new worker. The future's result is that of `call_job`."""
    outcome: Future[Any] = Future()
    worker = _acquire_worker(task.executor_id)

    def set_outcome(future: "Future[Any]") -> None:
        error = future.exception()
        result, has_user_modules = (None, True) if error else future.result()
        with _lock:
            worker.is_busy, worker.executor_id = False, task.executor_id * has_user_modules or None
        if error:
            result = Failure(_DIED_ERROR if isinstance(error, BrokenExecutor) else repr(error))
        outcome.set_result(result)

    try:
        worker.process.submit(_run_task, task).add_done_callback(set_outcome)
    except BrokenExecutor:  # it died during an earlier job, or while idle
        with _lock:
            _workers.remove(worker)
        return submit_task(task)
    return outcome


def count_idle_workers() -> int:
    return sum(worker.executor_id is None for worker in _workers)


def release_workers(executor_id: str) -> None:
    """Kill the executor's workers that are still busy or cannot be reused."""
    with _lock:
        owned = [worker for worker in _workers if worker.executor_id == executor_id]
        _workers[:] = [worker for worker in _workers if worker not in owned]
    for worker in owned:
        worker.process.shutdown(kill_workers=True)


def _acquire_worker(executor_id: str) -> _Worker:
    # A daemon may not have children, which could outlive it. These exit with their parent.
    multiprocessing.current_process().daemon = False
    with _lock:
        idle = (w for w in _workers if not w.is_busy and w.executor_id in (None, executor_id))
        if (worker := next(idle, None)) is None:
            process = loky.ProcessPoolExecutor(
                max_workers=1,
                timeout=_IDLE_TIMEOUT_SECONDS,
                initializer=_exit_with_parent,
                initargs=(os.getpid(),),
                env=_SINGLE_THREAD_VARIABLES,
            )
            _workers.append(worker := _Worker(process))
        worker.is_busy, worker.executor_id = True, executor_id
    return worker


def _reset_after_fork() -> None:
    global _workers, _lock
    _workers, _lock = [], threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


# The following functions run in the workers.


def _run_task(task: Task) -> tuple[Any, bool]:
    """Return the job's outcome, and whether this process has imported a user's module."""
    if task.directory and task.variables:
        os.chdir(task.directory)
        os.environ.clear()
        os.environ.update(task.variables | _SINGLE_THREAD_VARIABLES)
        sys.path.clear()
    sys.path += [entry for entry in task.import_path if entry not in sys.path]
    sys.path_importer_cache.clear()  # it misses files that were created since the last job
    outcome = call_job(lambda: task.job.load()())
    if isinstance(outcome, Failure):
        try:
            cloudpickle.loads(cloudpickle.dumps(outcome.exception))
        except Exception:
            outcome = outcome._replace(exception=None)
    return outcome, any(map(_is_user_module, sys.modules.copy().items()))


def _is_user_module(item: tuple[str, Any]) -> bool:
    name, module = item
    path = getattr(module, "__dict__", {}).get("__file__") or ""  # getattr imports lazy modules
    is_installed = path.startswith(_LIBRARY_PATHS) or name.partition(".")[0] in OWN_PACKAGES
    return not is_installed and os.path.isabs(path)


def _exit_with_parent(parent_id: int) -> None:
    def wait_and_exit() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_id)
            while parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=wait_and_exit, daemon=True).start()
