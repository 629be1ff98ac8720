"""The run store: a JSON file for each run, in the subdirectory runs/ of a locked directory.

Inspection cannot detect a change in the behaviour of user code, but runs are deterministic.
So one stored run of each batch is replayed in full, and a prefix of every other.
"""

import contextlib
import dataclasses
import functools
import logging
import tempfile
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import feedgym
from feedgym.api.utils import AnyPath, remove_stale_drafts
from feedgym_baselines.execution import migrations, records
from feedgym_baselines.execution.directories import ARCHIVE_DIRECTORY
from feedgym_baselines.execution.executor import Executor
from feedgym_baselines.execution.records import Record
from feedgym_baselines.execution.workers import Failure


@dataclasses.dataclass(frozen=True)
class StoredJob:
    """One run. Jobs with equal `identity` must differ only in their seed."""

    identity: Mapping[str, Any]  # JSON values: the policy's label, the settings, any options
    seed: int
    run: Callable[[], Mapping[str, Any]]  # returns JSON values or arrays, `prefix` among them
    replay_prefix: Callable[[], str]  # returns that `prefix`
    metadata: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # not part of the id
    is_builtin: bool = False  # whether it runs no user code

    @functools.cached_property
    def id(self) -> str:
        return records.compute_run_id(self.identity, self.seed)

    @functools.cached_property
    def group(self) -> str:
        return records.compute_run_id(self.identity, None)


def run_and_store(
    jobs: Sequence[StoredJob], executor: Executor, directory: AnyPath | None, **cost: Any
) -> list[Record]:
    """Return each job's record. If a job fails, the others are stored before it is raised."""
    with contextlib.nullcontext(directory) if directory else tempfile.TemporaryDirectory() as root:
        store = RunStore(root)
        store.verify(jobs, executor, **cost)
        store.run_missing(jobs, executor, **cost)
        for failure in store.failures.values():
            raise failure.to_exception()
        return [records.replace_null_with_nan(store.read(job.id)) for job in jobs]


class RunStore:
    """Call `verify`, then `run_missing`, then `read` each run that is not in `failures`.

    A batch is a set of runs that are known to come from the same code.
    """

    def __init__(self, directory: AnyPath) -> None:
        self.directory = Path(directory).expanduser()
        self.failures: dict[str, Failure] = {}  # by run id
        self._batches: dict[str, str] = {}  # for each group, the batch that new runs join
        self._replayed: list[tuple[StoredJob, Record]] = []  # results that replace outdated ones
        self._legacy_paths: list[Path] = []  # archived once the caller's manifest omits them

    def get_path(self, run_id: str) -> Path:
        return self.directory / "runs" / f"{run_id}.json"

    def read(self, run_id: str) -> Record:
        return records.read_record(self.get_path(run_id))

    def verify(self, jobs: Sequence[StoredJob], executor: Executor, **cost: Any) -> bool:
        """Archive each batch in which a replay differs. Return whether all were verified."""
        self._migrate_legacy_runs(jobs)
        batches: dict[tuple[str, str], list[StoredJob]] = {}
        replays: list[tuple[StoredJob, tuple[str, str], bool]] = []
        for job in {job.id: job for job in jobs}.values():
            if self.get_path(job.id).exists():
                key = job.group, self.read(job.id)["batch"]
                replays.append((job, key, key not in batches))
                batches.setdefault(key, []).append(job)
        calls = [job.run if is_full else job.replay_prefix for job, _, is_full in replays]
        failed, outdated, results = {}, set(), {}
        for index, outcome in executor.iterate(calls, desc="Verifying stored runs", **cost):
            job, key, is_full = replays[index]
            if isinstance(outcome, Failure):
                failed[key] = outcome
                continue
            result = records.normalize_json(outcome) if is_full else {"prefix": outcome}
            record = self.read(job.id)
            if job.is_builtin:  # a legacy run has no prefix, and only the full replay verifies it
                record.setdefault("prefix", result["prefix"])
            if not result.items() <= record.items():
                outdated.add(key)
                if is_full:
                    results[key] = job, result
        for key, members in batches.items():
            if key in failed:
                self.failures |= dict.fromkeys((job.id for job in members), failed[key])
            elif key in outdated:
                self._archive_batch(members, key[1])
                self._replayed += [results[key]] if key in results else []
            else:
                self._batches[key[0]] = key[1]
        return not (failed or outdated)

    def run_missing(self, jobs: Sequence[StoredJob], executor: Executor, **cost: Any) -> None:
        """Run the jobs that have no stored result, and store each on completion."""
        remove_stale_drafts(self.directory / "runs")
        while self._legacy_paths:
            self._archive_file(path := self._legacy_paths.pop(), path.name)
        while self._replayed:
            self._save_result(*self._replayed.pop())
        distinct = {job.id: job for job in jobs}.values()
        missing = [job for job in distinct if not self.get_path(job.id).exists()]
        calls, stored_count = [job.run for job in missing], len(distinct) - len(missing)
        for index, outcome in executor.iterate(calls, initial=stored_count, **cost):
            if isinstance(outcome, Failure):
                self.failures[missing[index].id] = outcome
            else:
                self._save_result(missing[index], outcome)

    def _migrate_legacy_runs(self, jobs: Sequence[StoredJob]) -> None:
        """Runs of user code are not reused, since they have no prefix digest to verify."""
        missing = [job for job in jobs if not self.get_path(job.id).exists()]
        by_key = {migrations.compute_legacy_key(job.identity, job.seed): job for job in missing}
        legacy = migrations.find_legacy_runs(self.directory / "runs", {job.id for job in jobs})
        for path, record in legacy if missing else ():
            if job := by_key.get(migrations.compute_legacy_key(record, record["seed"])):
                self._legacy_paths.append(path)
                if job.is_builtin and not self.get_path(job.id).exists():
                    records.write_record(self.get_path(job.id), record)

    def _save_result(self, job: StoredJob, result: Mapping[str, Any]) -> None:
        batch = self._batches.setdefault(job.group, uuid.uuid4().hex[:12])
        provenance = {"package_version": feedgym.__version__, "batch": batch, **job.metadata}
        record = {**provenance, **job.identity, "seed": job.seed, **result}
        records.write_record(self.get_path(job.id), record)

    def _archive_batch(self, jobs: list[StoredJob], batch: str) -> None:
        for job in reversed(jobs):  # the fully replayed run last, in case this is interrupted
            self._archive_file(self.get_path(job.id), f"{job.id}-{batch}.json")
        logging.getLogger("feedgym").warning(
            f"{jobs[0].identity['policy']} does not reproduce its stored result and is rerun. "
            f"The outdated runs are in {self.directory / ARCHIVE_DIRECTORY}."
        )

    def _archive_file(self, path: Path, name: str) -> None:
        (self.directory / ARCHIVE_DIRECTORY / "runs").mkdir(parents=True, exist_ok=True)
        path.replace(self.directory / ARCHIVE_DIRECTORY / "runs" / name)
