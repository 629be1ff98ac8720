"""Collection of complete episodes for a Stable-Baselines3 algorithm."""

from collections.abc import Callable
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv

from feedgym_baselines.evaluation.rollout import Transition, roll_out


def get_single_env(model: BaseAlgorithm) -> Any:
    """Return the environment in `model.env`, whose automatic reset would discard final state."""
    if not isinstance(model.env, DummyVecEnv) or model.env.num_envs != 1:
        raise ValueError(f"{type(model).__name__} requires a single env, not a vectorized one")
    return model.env.envs[0]


def collect_episode(
    model: BaseAlgorithm,
    callback: BaseCallback,
    policy: Callable[[Any], Any],
    obs: Any,
    record: Callable[[Transition], None] | None = None,
) -> float | None:
    """Run `policy` from `obs`. Return the episode return, or None if `callback` stops training."""
    episode_return = 0.0
    callback.on_rollout_start()
    for transition in roll_out(get_single_env(model), policy, obs):
        episode_return += float(transition.reward)
        if record:
            record(transition)
        model.num_timesteps += 1
        callback.update_locals({"infos": [transition.info], "dones": [transition.is_last]})
        if not callback.on_step():
            return None
    model._update_info_buffer([transition.info])
    callback.on_rollout_end()
    return episode_return
