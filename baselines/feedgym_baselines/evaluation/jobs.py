"""Runs as jobs. Each starts from a copy of the policy and hooks, and is checked by a replay.

A copy cannot isolate state in an importable module, a file or another process, nor unseeded
randomness. So before any run, the caller digests a prefix of one run of each policy. After every
run, the process that ran it must reproduce that digest.
"""

import contextlib
import dataclasses
import functools
import pickle
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import cloudpickle

from feedgym import Scenario
from feedgym.api.utils import AnyPath
from feedgym_baselines.evaluation.global_rng import GLOBAL_STATE_LOCK
from feedgym_baselines.evaluation.run import Run
from feedgym_baselines.evaluation.validation import check_policy
from feedgym_baselines.execution import store
from feedgym_baselines.execution.executor import Executor
from feedgym_baselines.execution.records import Record, compute_run_id, describe_scenario
from feedgym_baselines.execution.serialization import Snapshot, serialize
from feedgym_baselines.execution.workers import OWN_PACKAGES
from feedgym_baselines.policies.adapters.conversion import as_policy
from feedgym_baselines.policies.base import Policy
from feedgym_baselines.policies.compiled import CompiledPolicy

_STATELESS_PACKAGES = OWN_PACKAGES | {"builtins", "copyreg", "collections", "numpy", "torch"}
_MIN_SECONDS_PER_SESSION = 5e-7
_MAX_REFERENCE_ATTEMPTS = 10
_NO_HOOKS: dict[str, Any] = {"custom_pools": {}, "custom_terms": {}}
_NO_HOOKS |= {"attention_model": None, "creator_model": None}


class IsolationError(ValueError):
    """A run depends on state that is not part of its own copy of the policy and hooks."""


@dataclasses.dataclass(frozen=True)
class RunJob:
    """Calling it returns `record(run)`, where `record` simulates the run that `start` creates."""

    snapshot: Snapshot  # of the policy and hooks together, which preserves shared references
    scenario: Scenario  # without hooks: a graph is large and never changes, so it is not copied
    seed: int
    record: Callable[[Run], Any]
    start: Callable[[Policy, Scenario, int], Run]
    peak_bytes: float
    is_compiled: bool
    identity: Mapping[str, Any]  # as in StoredJob
    reference: "tuple[RunJob, str | None] | None" = None  # a job, and its prefix in the caller

    @property
    def id(self) -> str:
        return compute_run_id(self.identity, self.seed)

    @property
    def is_builtin(self) -> bool:
        return self.snapshot.packages <= _STATELESS_PACKAGES and not self.snapshot.shared

    def __call__(self) -> Any:
        with GLOBAL_STATE_LOCK if self.reference else contextlib.nullcontext():
            result = self.record(self.start_run())
            self.check_isolation()
        return result

    def load_copy(self) -> tuple[Policy, Scenario]:
        policy, hooks = self.snapshot.load()
        return policy, dataclasses.replace(self.scenario, **hooks)

    def start_run(self) -> Run:
        return self.start(*self.load_copy(), self.seed)

    def replay_prefix(self) -> str:
        return str(self.run_prefix().prefix_digest)

    def run_prefix(self) -> Run:
        (policy, hooks), aliases = self.snapshot.load_with_aliases()
        states = {name: _serialize_state(value) for name, value in aliases.items()}
        with GLOBAL_STATE_LOCK:
            run = self.start(policy, dataclasses.replace(self.scenario, **hooks), self.seed)
            run.simulate(run.prefix_rounds)
        for name, value in aliases.items():
            if _serialize_state(value) != states[name]:
                raise IsolationError(
                    f"{self.identity['policy']} modifies {name}, which is also reached by another "
                    "reference that a copy does not preserve. Reach it only through the policy's "
                    "attributes, as in custom_pools={'mine': policy.method}, and create views of "
                    "it in reset"
                )
        return run

    def check_isolation(self) -> None:
        if self.reference and self.reference[0].replay_prefix() != self.reference[1]:
            raise _create_isolation_error(self)

    def replace(self, **changes: Any) -> Self:
        """A new `scenario` must have the same hooks as this job's."""
        if "scenario" in changes:
            changes["scenario"] = dataclasses.replace(changes["scenario"], **_NO_HOOKS)
        return dataclasses.replace(self, **changes)


def create_jobs(
    record: Callable[[Run], Any],
    policy: Any,
    scenario: Scenario,
    seeds: Iterable[int],
    label: str | None = None,
    start: Callable[[Policy, Scenario, int], Run] = Run,
    source: str | None = None,
    **options: Any,
) -> list[RunJob]:
    """Validate the policy and serialize it as it is now. Return a job for each seed.

    Stored runs are identified by `label`, the settings, `options` and `source`. Code has no
    identity, so `source` must differ between jobs that differ only in their hooks or policy.
    """
    policy = as_policy(policy)
    peak_bytes = sum(check_policy(policy, scenario).estimate_memory().values())
    label = policy.name if label is None else label
    try:
        snapshot = serialize((policy, {name: getattr(scenario, name) for name in _NO_HOOKS}))
    except ValueError as error:
        raise ValueError(f"{label!r} or a hook: {error}") from error
    identity = {"policy": label, "world": describe_scenario(scenario)}
    identity |= {"options": options} | ({"source": source} if source else {})
    hookless = dataclasses.replace(scenario, **_NO_HOOKS)
    is_compiled = isinstance(policy, CompiledPolicy) and snapshot.packages <= _STATELESS_PACKAGES
    fields = record, start, peak_bytes, is_compiled, identity
    return [RunJob(snapshot, hookless, seed, *fields) for seed in seeds]


def run_jobs(jobs: Sequence[RunJob], executor: Executor, is_lazy: bool = True) -> list[Any]:
    """Return each job's result. If `is_lazy`, workers are started only when they save time."""
    cost: dict[str, Any] = {"job_bytes": get_peak_bytes(jobs)}
    if is_lazy:
        settings = jobs[0].scenario.settings
        sessions = settings.rounds * settings.n_users * settings.activity
        cost["min_job_seconds"] = _MIN_SECONDS_PER_SESSION * sessions
        cost["releases_gil"] = all(job.is_compiled for job in jobs)
    return executor.run_all(add_references(jobs), **cost)


def run_and_store(
    jobs: Sequence[RunJob], executor: Executor, directory: AnyPath | None
) -> list[Record]:
    """Return each job's record, resumed from `directory`. If it is None, store nothing."""
    stored_jobs = to_stored_jobs(jobs)
    return store.run_and_store(stored_jobs, executor, directory, job_bytes=get_peak_bytes(jobs))


def to_stored_jobs(jobs: Sequence[RunJob]) -> list[store.StoredJob]:
    return [
        store.StoredJob(
            job.identity,
            job.seed,
            job.replace(record=functools.partial(_record_with_prefix, job.record)),
            job.replay_prefix,
            {"settings": job.scenario.settings.model_dump()},
            job.is_builtin,
        )
        for job in add_references(jobs)
    ]


def get_peak_bytes(jobs: Sequence[RunJob]) -> float:
    return max((job.peak_bytes for job in jobs), default=1)


def add_references(jobs: Sequence[RunJob]) -> list[RunJob]:
    """Give the jobs of each snapshot the prefix digest that they must reproduce."""
    references: dict[int, tuple[RunJob, str | None]] = {}
    for job in jobs:
        if not job.is_builtin and not references.get(id(job.snapshot), (job, None))[1]:
            references[id(job.snapshot)] = job, _try_compute_digest(job)
    return [job.replace(reference=references.get(id(job.snapshot))) for job in jobs]


def check_concurrent(jobs: Sequence[RunJob]) -> None:
    """Raise IsolationError if the jobs' policies interfere when their rounds are interleaved."""
    expected = [None if job.is_builtin else _try_compute_digest(job) for job in jobs]
    checked = [(job, digest) for job, digest in zip(jobs, expected, strict=True) if digest]
    with GLOBAL_STATE_LOCK:
        runs = [job.start_run() for job, _ in checked]
        while unfinished := [run for run in runs if not run.prefix_digest]:
            for run in unfinished:
                run.simulate(1)
    for (job, digest), run in zip(checked, runs, strict=True):
        if run.prefix_digest != digest:
            raise _create_isolation_error(job)


def _create_isolation_error(job: RunJob) -> IsolationError:
    return IsolationError(
        f"{job.identity['policy']} is not repeatable: a replay of its first rounds from a fresh "
        "copy gave other results. It or a hook depends on something that is not copied: a global "
        "or class attribute of an imported module (which workers import again from its file), a "
        "file, an unseeded generator, or a global one that another thread draws from. Keep state "
        "and parameters in the policy's instance attributes, and seed generators in reset(seed). "
        "To carry state between episodes, loop over make_env(policy)"
    )


def _try_compute_digest(job: RunJob) -> str | None:
    """Return the prefix digest, or None if the policy fails, which the job itself then reports."""
    try:
        digests = [(run := job.run_prefix()).prefix_digest]
        # The threads of a local Dask cluster also draw from `random`, which perturbs the run.
        if run.rng_states.has_python_draws and threading.active_count() > 1:
            while len(set(digests)) == len(digests) < _MAX_REFERENCE_ATTEMPTS:
                digests.append(job.replay_prefix())
        return digests[-1]
    except IsolationError:
        raise
    except (Exception, SystemExit):
        return None


def _record_with_prefix(record: Callable[[Run], Mapping[str, Any]], run: Run) -> Record:
    return {**record(run), "prefix": run.prefix_digest}


def _serialize_state(value: Any) -> bytes | None:
    with contextlib.suppress(TypeError, pickle.PicklingError):
        return cloudpickle.dumps(value)
    return None
