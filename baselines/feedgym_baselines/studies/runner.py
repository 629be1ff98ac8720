"""Study execution: verify the stored runs, then simulate and store the missing ones."""

import dataclasses
import tempfile

from feedgym.api.utils import AnyPath
from feedgym_baselines.evaluation.jobs import get_peak_bytes, to_stored_jobs
from feedgym_baselines.execution.executor import Executor
from feedgym_baselines.execution.store import RunStore
from feedgym_baselines.studies.results import Results
from feedgym_baselines.studies.storage import StudyManifest, load_results
from feedgym_baselines.studies.study import Study

_MAX_FAILURE_LINES = 10


class FailedRuns(ValueError):
    """Some runs failed. `results` contains the others, and lists the errors in `failures`."""

    def __init__(self, results: Results) -> None:
        failures = results.failures
        lines = [f"{len(failures)} of {results.planned} runs failed:"]
        listed = failures[:_MAX_FAILURE_LINES].itertuples()
        lines += [f"  {row.run}: {row.error}" for row in listed]
        lines += ["  ..."] * (len(failures) > _MAX_FAILURE_LINES)
        super().__init__("\n".join([*lines, failures["traceback"].iloc[0]]).strip())
        self.results = results


def run_study(
    study: Study,
    out: AnyPath | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Results:
    """Return the study's results. If a run fails, finish the others and raise `FailedRuns`.

    Args:
        study: The study.
        out: The output directory, in which a repeated call resumes. None stores nothing.
        workers: The number of local processes; by default one per core.
        scheduler: The address of a Dask cluster.
        progress: Whether to show a progress bar.
    """
    if out is None:
        with tempfile.TemporaryDirectory() as out:
            return run_study(study, out, workers=workers, scheduler=scheduler, progress=progress)
    executor, store = Executor(workers, scheduler, progress), RunStore(out)
    run_jobs = list(study.jobs.values())
    jobs = [
        dataclasses.replace(job, metadata={"variant": run.variant, **job.metadata})
        for run, job in zip(study.jobs, to_stored_jobs(run_jobs), strict=True)
    ]
    with StudyManifest.lock(out) as previous, executor:
        job_bytes = get_peak_bytes(run_jobs)
        is_verified = store.verify(jobs, executor, job_bytes=job_bytes)
        is_complete = all(store.get_path(job.id).exists() for job in jobs)
        manifest = StudyManifest.from_study(study, store)
        manifest.replace(previous, store.directory, is_verified, is_complete)
        store.run_missing(jobs, executor, job_bytes=job_bytes)
        StudyManifest.from_study(study, store).write(out)
        results = load_results(out)
    if store.failures:
        raise FailedRuns(results)
    return results
