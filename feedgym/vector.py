"""A vector environment that steps its environments on a thread pool.

Compiled simulation code releases the GIL, so threads run it in parallel. With worker processes,
transferring observations costs more than the parallelism gains.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import create_empty_array, iterate

Env = gymnasium.Env[Any, Any]
_BATCHABLE_TYPES = (dict, int, float, np.number, np.ndarray)


class EnvThreads:
    """Calls a function with every environment index. Each thread has a fixed chunk of indices."""

    def __init__(self, env_count: int, threads: int) -> None:
        if not isinstance(threads, int) or threads < 1:
            raise ValueError(f"threads must be an int of 1 or more, not {threads!r}")
        self._init_args = env_count, threads
        chunks = np.array_split(np.arange(env_count), min(threads, env_count))
        self._chunks = [chunk.tolist() for chunk in chunks]
        self._executor = ThreadPoolExecutor(threads, "feedgym")

    def map(self, function: Callable[[int], Any]) -> list[Any]:
        def map_chunk(chunk: list[int]) -> list[Any]:
            return [function(index) for index in chunk]

        futures = [self._executor.submit(map_chunk, chunk) for chunk in self._chunks[1:]]
        try:
            results = map_chunk(self._chunks[0])
        finally:
            for future in futures:
                future.exception()  # blocks, so that no thread is stepping when an error is raised
        return results + [result for future in futures for result in future.result()]

    def close(self) -> None:
        self._executor.shutdown()

    def __reduce__(self) -> tuple[Any, ...]:
        return EnvThreads, self._init_args  # a copy starts its own threads


def write_to_batch(batch: Any, index: int, obs: Any) -> None:
    if isinstance(batch, np.ndarray):
        batch[index] = obs
        return
    for key in batch if isinstance(batch, Mapping) else range(len(batch)):
        write_to_batch(batch[key], index, obs[key])


class ThreadedVectorEnv(SyncVectorEnv):
    """Gymnasium's SyncVectorEnv on several threads, with the same options and results."""

    def __init__(
        self, env_fns: Sequence[Callable[[], Env]], threads: int = 2, **options: Any
    ) -> None:
        self.closed = True  # `__del__` must close nothing if the next two lines raise
        self._threads = EnvThreads(len(env_fns), threads)
        super().__init__(env_fns, **options)
        self.closed = False
        # The observation and done flag of each environment that has stepped since `reset`.
        self._last_steps: dict[int, tuple[Any, bool]] = {}

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        reset_mask = (options or {}).get("reset_mask", [True] * self.num_envs)
        batch, infos = super().reset(seed=seed, options=options)
        self._last_steps = {i: step for i, step in self._last_steps.items() if not reset_mask[i]}
        for index, (obs, _) in self._last_steps.items():
            write_to_batch(batch, index, obs)
        return batch, infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        env_actions = list(iterate(self.action_space, actions))
        if len(env_actions) != self.num_envs:
            raise ValueError(f"got {len(env_actions)} actions for {self.num_envs} environments")
        batch = create_empty_array(self.single_observation_space, self.num_envs, np.empty)

        def step_into_batch(index: int) -> list[Any]:
            obs, *result = self._step_env(index, env_actions[index])
            write_to_batch(batch, index, obs)
            return result

        rewards, terminations, truncations, infos = zip(
            *self._threads.map(step_into_batch), strict=True
        )
        flags = np.array(terminations), np.array(truncations)
        return batch, np.array(rewards, np.float64), *flags, _batch_infos(infos)

    def _step_env(self, index: int, action: Any) -> tuple[Any, ...]:
        env, (_, done) = self.envs[index], self._last_steps.get(index, (None, False))
        if done and self.autoreset_mode == AutoresetMode.DISABLED:
            raise ResetNeeded(f"call reset: the episode of environment {index} has ended")
        if done:
            obs, info = env.reset()
            self._last_steps[index] = obs, False
            return obs, 0.0, False, False, info
        obs, reward, terminated, truncated, info = env.step(action)
        done = terminated or truncated
        if done and self.autoreset_mode == AutoresetMode.SAME_STEP:
            final = {"final_obs": obs, "final_info": info}
            obs, info = env.reset()
            info, done = final | info, False
        self._last_steps[index] = obs, done
        return obs, reward, terminated, truncated, info

    def close_extras(self, **options: Any) -> None:
        self._threads.close()
        super().close_extras(**options)


def _batch_infos(infos: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return Gymnasium's format: an array per key, and under `_key` a mask of where it is set."""
    batched: dict[str, Any] = {}
    for key in dict.fromkeys(key for info in infos for key in info):
        has_key = [key in info for info in infos]
        values = [info[key] for info in infos if key in info]
        if key == "final_obs" or not isinstance(values[0], _BATCHABLE_TYPES):
            column: Any = np.fromiter((info.get(key) for info in infos), object)
        elif isinstance(values[0], dict):
            column = _batch_infos([info.get(key, {}) for info in infos])
        elif len(values) == len(infos):
            column = np.array(values)
        else:
            column = np.zeros_like(values[0], shape=(len(infos), *np.shape(values[0])))
            column[has_key] = values
        batched[key], batched[f"_{key}"] = column, np.array(has_key)
    return batched


def make_vec(
    id: str,
    num_envs: int = 1,
    wrappers: Sequence[Callable[[Env], Any]] = (),
    threads: int = 2,
    vector_kwargs: dict[str, Any] | None = None,
    **settings: Any,
) -> ThreadedVectorEnv:
    """Create a vector environment like `gymnasium.make_vec`, but on several threads.

    Args:
        id: A registered environment id.
        num_envs: The number of environments.
        wrappers: Functions that wrap each environment.
        threads: The number of threads.
        vector_kwargs: Keyword arguments of Gymnasium's `SyncVectorEnv`.
        **settings: Keyword arguments of each environment.

    Returns:
        A vector environment with the same results as `SyncVectorEnv`.
    """
    if not isinstance(num_envs, int) or num_envs < 1:
        raise ValueError(f"num_envs must be an int of 1 or more, not {num_envs!r}")
    if settings.get("vector_reward"):
        raise ValueError("vector_reward=True requires MO-Gymnasium's MOSyncVectorEnv")
    sync_env: Any = gymnasium.make_vec(id, num_envs, "sync", vector_kwargs, wrappers, **settings)
    sync_env.closed = True  # ownership of its environments moves, so it must not close them
    env_fns: list[Any] = [lambda env=env: env for env in sync_env.envs]
    envs = ThreadedVectorEnv(env_fns, threads, **sync_env.spec.kwargs.get("vector_kwargs", {}))
    envs.spec = sync_env.spec
    return envs
