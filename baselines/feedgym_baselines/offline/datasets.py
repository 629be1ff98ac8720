"""Episodes as Minari datasets."""

import dataclasses
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from tqdm import tqdm

import feedgym
from feedgym.api.envs import FeedVisibilityEnv
from feedgym.api.simulation import Observation
from feedgym.api.utils import Array, atomic_write, check_memory
from feedgym_baselines.evaluation.environment import PolicyEnv
from feedgym_baselines.evaluation.global_rng import GlobalRngStates
from feedgym_baselines.evaluation.jobs import RunJob, add_references, create_jobs
from feedgym_baselines.evaluation.rollout import roll_out
from feedgym_baselines.evaluation.run import Run
from feedgym_baselines.evaluation.validation import check_not_overridden, list_seeds
from feedgym_baselines.extras import require_extra
from feedgym_baselines.offline.episodes import Step, write_episode
from feedgym_baselines.policies.adapters.conversion import as_policy

if TYPE_CHECKING:
    from minari import MinariDataset

FORMAT_VERSION = 2
BYTES_PER_WRITE = 32_000_000  # the size of the write buffer
_COMPRESSION_RATIO = 0.15  # an upper bound on an episode's compressed size over its raw size


def record_dataset(
    dataset_id: str,
    policy: Any,
    seeds: int | Iterable[int] = 1,
    *,
    progress: bool = False,
    **settings: Any,
) -> "MinariDataset":
    """Record one episode of FeedVisibility-v0 per seed into a new local Minari dataset, atomically.

    Args:
        dataset_id: A Minari id with a version, such as `feedgym/fp-v0`.
        policy: The behaviour policy, in any form that `evaluate` accepts.
        seeds: A list, or a count that starts at 0.
        progress: Whether to show a progress bar.
        **settings: The environment's settings.

    Returns:
        The dataset.
    """
    require_extra("offline", "recording a dataset", "minari", "h5py", "PIL")
    import minari
    from minari.dataset.minari_storage import MinariStorage
    from minari.namespace import create_namespace, list_local_namespaces
    from minari.storage.datasets_root_dir import get_dataset_path

    namespace, root = _parse_namespace(dataset_id), get_dataset_path()
    if (root / dataset_id).exists():
        raise ValueError(f"the dataset {dataset_id} exists in {root}; choose another version")
    seeds = list_seeds(seeds)
    if max(seeds) >= 2**64:
        raise ValueError(f"Minari stores seeds in 64 bits, too few for {max(seeds)}")
    policy, scenario = as_policy(policy), feedgym.make_scenario(**settings)
    check_not_overridden([policy], settings)
    jobs = create_jobs(Run.simulate, policy, scenario, seeds)
    env, name = _create_env(jobs[0]), policy.name
    step_bytes = _check_capacity(env, len(seeds), root)
    stored = {"settings": env.settings.to_json(), "fingerprint": env.scenario.compute_fingerprint()}
    spec = dataclasses.replace(gymnasium.spec("FeedVisibility-v0"), kwargs=stored)
    metadata = {
        "dataset_id": dataset_id,
        "minari_version": minari.__version__,
        "algorithm_name": name,
        "description": f"feedgym's {spec.id}, ranked by {name}",
        "requirements": [f"feedgym>={feedgym.__version__}"],
        "feedgym_version": feedgym.__version__,
        "format_version": FORMAT_VERSION,
        "feature_names": env.feature_names,
    }
    if namespace and namespace not in list_local_namespaces():
        create_namespace(namespace)
    with atomic_write(root / dataset_id, overwrite=False) as draft:
        draft.mkdir()
        storage = MinariStorage.new(draft / "data", env.observation_space, env.action_space, spec)
        for episode, job in enumerate(tqdm(add_references(jobs), unit="run", disable=not progress)):
            with GlobalRngStates(job.seed).install():
                steps = _generate_steps(_create_env(job), job.seed)
                write_episode(storage, episode, job.seed, steps, BYTES_PER_WRITE // step_bytes + 1)
            job.check_isolation()
        storage.update_metadata(metadata)
    return minari.load_dataset(dataset_id)


def _create_env(job: RunJob) -> PolicyEnv:
    """Use a copy of the policy, and keep all pools and features for other policies to read."""
    return PolicyEnv(*job.load_copy(), trim=False)


def _parse_namespace(dataset_id: str) -> str | None:
    from minari.dataset.minari_dataset import parse_dataset_id

    try:
        return parse_dataset_id(dataset_id)[0]
    except (ValueError, TypeError):  # the latter for an id without a version
        message = f"a dataset id is like fp-v0 or feedgym/fp-v0, with a version; not {dataset_id!r}"
        raise ValueError(message) from None


def _check_capacity(env: Any, episodes: int, root: Path) -> int:
    """Raise if the dataset exceeds the memory or disk space. Return the bytes per step."""
    boxes = [*env.observation_space.values(), env.action_space]
    step_bytes = sum(box.low.nbytes for box in boxes)
    episode_bytes = step_bytes * (env.settings.rounds + 1)
    check_memory({"one episode, which Minari loads whole": episode_bytes})
    required, free = episodes * episode_bytes * _COMPRESSION_RATIO, shutil.disk_usage(root).free
    if required > free:
        raise ValueError(
            f"this dataset needs about {required / 1e9:,.1f} GB, and {root} has "
            f"{free / 1e9:,.1f} GB free; record fewer seeds, days or users"
        )
    return step_bytes


def _generate_steps(env: PolicyEnv, seed: int) -> Iterator[Step]:
    """Yield the reset, then each step."""
    obs, info = env.reset(seed=seed)
    policy, rows = env.policy, len(obs["mask"])
    logged = {"feed_log_probability": np.zeros(rows)} if policy._has_propensities else {}

    def act_and_log(obs: Observation) -> Array:
        action = policy(obs)
        if logged:  # before the step, which may update the policy
            logged["feed_log_probability"] = policy.feed_log_probabilities(obs, action)
        return action

    yield {"observations": obs, "infos": info | logged | _pad_last_feeds(env, rows)}
    for step in roll_out(env, act_and_log, obs):
        yield {
            "observations": step.next_obs,
            "infos": step.info | logged | _pad_last_feeds(env, rows),
            "actions": step.action,
            "rewards": step.reward,
            "terminations": step.terminated,
            "truncations": step.truncated,
        }


def _pad_last_feeds(env: FeedVisibilityEnv, rows: int) -> dict[str, Array]:
    """Return the last round's feeds, padded to `rows` rows."""
    feeds, padded = env.last_round, {}
    for name, block, fill_value in (
        ("feed_columns", feeds.columns, -1),
        ("feed_outcomes", feeds.outcomes, feedgym.Act.NOTHING),
        ("feed_relevance", feeds.feed_relevance, 0),
    ):
        padded[name] = np.full((rows, *block.shape[1:]), fill_value, block.dtype)
        padded[name][: len(block)] = block
    return padded
