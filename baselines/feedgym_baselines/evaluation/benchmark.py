"""Scores of policies on the test seeds of the tasks. The manual has the protocol."""

import functools
import hashlib
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from feedgym import TASKS, Scenario, make_scenario
from feedgym.api.utils import Array, format_unknown_name
from feedgym_baselines.evaluation.jobs import RunJob, create_jobs, run_jobs
from feedgym_baselines.evaluation.run import Run
from feedgym_baselines.evaluation.scores import compute_score
from feedgym_baselines.evaluation.validation import check_policy
from feedgym_baselines.execution.executor import Executor
from feedgym_baselines.policies.adapters.conversion import as_policy, label_policies, list_policies
from feedgym_baselines.policies.base import Policy
from feedgym_baselines.policies.builtin.references import MYOPIC_POLICIES, REFERENCES

if TYPE_CHECKING:
    import pandas as pd

TEST_SEEDS = range(500_000, 500_020)

_TASK_POLICIES = {"reference": REFERENCES, "shortsighted": MYOPIC_POLICIES}
# Settings that change only a policy's observation or retrieval, and not the dynamics.
_POLICY_SETTINGS = ("features", "identities", "pools", "neighbours")
# By task and test_seed: the per-seed rewards of Random and of the reference.
_anchors: dict[tuple[str, int | None], tuple[Array, Array]] = {}


def benchmark(
    policies: Any,
    tasks: str | Iterable[str] = TASKS,
    *,
    test_seed: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    **settings: Any,
) -> "pd.DataFrame":
    """Score policies on fixed tasks, from 0 (`Random`) to 100 (the task's reference).

    Args:
        policies: As in `evaluate`. The names `Reference` and `ShortSighted` (myopic) resolve to
            each task's own policy, and `{task}` in a name is replaced by the task.
        tasks: Names from `TASKS`.
        test_seed: Derives another set of test seeds, on which to replicate a result.
        workers: The number of processes, as in `evaluate`.
        scheduler: The address of a Dask cluster to use instead.
        progress: Whether to show a progress bar.

    Returns:
        A row per task and policy: `mean_reward`, `score` and its 95% interval, `low` to `high`.
    """
    import pandas as pd

    if settings:
        raise ValueError(
            f"benchmark takes no {next(iter(settings))}: its tasks and seeds are fixed, so that "
            "scores are comparable. To vary a task, use evaluate with the task as preset"
        )
    seeds = derive_test_seeds(test_seed)
    entries = [
        (task, label, policy)
        for task in _list_tasks(tasks)
        for label, policy in _resolve_policies(task, policies).items()
    ]
    scenarios = {task: make_scenario(preset=task) for task, _, _ in entries}
    new_tasks = [task for task in scenarios if (task, test_seed) not in _anchors]
    anchors = [(task, None, each) for task in new_tasks for each in ("Random", REFERENCES[task])]
    jobs = [
        job
        for task, label, policy in (*anchors, *entries)
        for job in _create_test_jobs(as_policy(policy), scenarios[task], seeds, label)
    ]
    with Executor(workers, scheduler, progress) as executor:
        rewards = np.reshape(run_jobs(jobs, executor), (-1, len(seeds)))
    for index, task in enumerate(new_tasks):
        _anchors[task, test_seed] = rewards[2 * index], rewards[2 * index + 1]
    return pd.DataFrame(
        {"task": task, "policy": label, **compute_score(row, *_anchors[task, test_seed])._asdict()}
        for (task, label, _), row in zip(entries, rewards[len(anchors) :], strict=True)
    )


def derive_test_seeds(test_seed: int | None) -> list[int]:
    """Derived seeds have 128 bits, so they do not collide with training seeds."""
    if test_seed is None:
        return list(TEST_SEEDS)
    if not isinstance(test_seed, numbers.Integral) or isinstance(test_seed, bool) or test_seed < 0:
        raise ValueError(f"test_seed must be an int of 0 or more, not {test_seed!r}")
    texts = (f"test_seed {test_seed}, world {index}" for index in range(len(TEST_SEEDS)))
    return [int.from_bytes(hashlib.sha256(text.encode()).digest()[:16]) for text in texts]


def start_test_run(seeds: Sequence[int], policy: Policy, scenario: Scenario, seed: int) -> Run:
    """Every random draw is a hash of the seed, so the policy receives only the seed's index."""
    return Run(policy, scenario, seed, policy_seed=seeds.index(seed))


def _list_tasks(tasks: str | Iterable[str]) -> list[str]:
    names = list(dict.fromkeys([tasks] if isinstance(tasks, str) else tasks))
    if not names:
        raise ValueError("tasks is empty: no task was given")
    for task in names:
        if task not in TASKS:
            raise ValueError(format_unknown_name("task", task, TASKS))
    return names


def _resolve_policies(task: str, policies: Any) -> dict[str, Policy]:
    def resolve_name(policy: Any) -> Any:
        if not isinstance(policy, str):
            return policy
        by_task = _TASK_POLICIES.get(policy.lower())
        return by_task[task] if by_task else policy.replace("{task}", task)

    if isinstance(policies, Mapping):
        return label_policies({label: resolve_name(policy) for label, policy in policies.items()})
    requested = list_policies(policies)
    labelled = label_policies(list(map(resolve_name, requested)))
    # A name that resolves to a different policy per task is the label on all tasks.
    return {
        name if isinstance(name, str) and resolve_name(name) != name else label: policy
        for name, (label, policy) in zip(requested, labelled.items(), strict=True)
    }


def _create_test_jobs(
    policy: Policy, scenario: Scenario, seeds: list[int], label: str | None
) -> list[RunJob]:
    for name, value in check_policy(policy, scenario).settings:
        if name not in _POLICY_SETTINGS and value != getattr(scenario.settings, name):
            preset = scenario.settings.preset
            raise ValueError(f"{policy.name} changes {name}, which {preset} fixes")
    start = functools.partial(start_test_run, seeds)
    return create_jobs(_record_mean_reward, policy, scenario, seeds, label, start)


def _record_mean_reward(run: Run) -> float:
    return run.simulate().compute_metrics()["mean_reward"]
