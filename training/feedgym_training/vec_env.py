"""The Stable-Baselines3 adapter for feedgym.vector."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector.utils import create_empty_array
from stable_baselines3.common.vec_env import DummyVecEnv

from feedgym.vector import EnvThreads, write_to_batch


class ThreadedVecEnv(DummyVecEnv):
    """DummyVecEnv on several threads, with the same results. Pass it as `vec_env_cls`.

    Args:
        env_fns: A factory for each environment.
        threads: The number of threads.
    """

    def __init__(
        self, env_fns: list[Callable[[], gymnasium.Env[Any, Any]]], threads: int = 2
    ) -> None:
        super().__init__(env_fns)
        self._threads = EnvThreads(self.num_envs, threads)

    def step_wait(self) -> Any:
        batch = create_empty_array(self.observation_space, self.num_envs, np.empty)

        def step_env(index: int) -> tuple[Any, ...]:
            env = self.envs[index]
            obs, reward, terminated, truncated, info = env.step(self.actions[index])
            info["TimeLimit.truncated"] = truncated and not terminated
            if terminated or truncated:
                info["terminal_observation"] = obs
                obs, self.reset_infos[index] = env.reset()
            write_to_batch(batch, index, obs)
            return reward, terminated or truncated, info

        rewards, dones, infos = zip(*self._threads.map(step_env), strict=True)
        return batch, np.array(rewards, np.float32), np.array(dones), list(infos)

    def close(self) -> None:
        self._threads.close()
        super().close()
