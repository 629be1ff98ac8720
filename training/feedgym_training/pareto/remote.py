"""TrainingJob jobs that write to a directory, on a cluster that has no shared file system."""

import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from feedgym.api.utils import write_file
from feedgym_baselines.execution.executor import Executor
from feedgym_baselines.execution.workers import Failure
from feedgym_training.checkpoints import Checkpoint

TrainingJob = Callable[[Path], None]
Files = dict[str, bytes]  # by relative path


def run_in_directories(jobs: Mapping[Path, TrainingJob], executor: Executor) -> None:
    """Call each job with its directory. A remote worker receives a copy and returns it."""
    if executor.scheduler is None:
        executor.run_all([partial(job, path) for path, job in jobs.items()], unit="ranker")
        return
    remote_jobs = [partial(_run_on_copy, job, _read_files(path)) for path, job in jobs.items()]
    directories = list(jobs)
    for index, outcome in executor.iterate(remote_jobs, unit="ranker"):
        if isinstance(outcome, Failure):
            raise outcome.to_exception()
        _write_files(outcome, directories[index])


def _run_on_copy(job: TrainingJob, files: Files) -> Files:
    with tempfile.TemporaryDirectory() as directory:
        _write_files(files, Path(directory))
        job(Path(directory))
        return _read_files(Path(directory))


def _read_files(directory: Path) -> Files:
    paths = filter(Path.is_file, directory.rglob("[!.]*"))
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def _write_files(files: Files, directory: Path) -> None:
    """Write the checkpoint first, because a directory without one cannot be resumed."""
    for name in sorted(files, key=lambda name: name != Checkpoint.FILE_NAME):
        write_file(directory / name, files[name])
