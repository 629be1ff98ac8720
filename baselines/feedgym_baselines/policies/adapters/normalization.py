"""Detection of Stable-Baselines3 models that lack the normalization statistics of their training.

A saved model holds neither the statistics nor a flag. It holds `_last_obs`, its last input, which
`load(path, env=env)` discards, and `_last_original_obs`, which only VecNormalize makes an
on-policy algorithm set.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import spaces

from feedgym.api import envs
from feedgym.api.simulation import PlatformFeature, ReaderFeature
from feedgym.api.utils import Array

_REMEDY = "load it with its statistics, as in PPO.load(path, VecNormalize.load(stats_path, env))"


def validate_raw_inputs(model: Any, observation_space: spaces.Space[Any] | None) -> None:
    """Raise ValueError if `model`, which would receive raw observations, was trained on others."""
    name, last_obs = type(model).__name__, getattr(model, "_last_obs", None)
    if last_obs is not None:
        if not _is_raw_observation(last_obs, observation_space):
            raise ValueError(f"{name} was trained on normalised observations: {_REMEDY}")
    elif _has_lost_vec_normalize(model):
        raise ValueError(
            f"{name} was trained under VecNormalize, and its env has none: {_REMEDY}. If it was "
            "trained with norm_obs=False, wrap env in VecNormalize(env, norm_obs=False)"
        )


def validate_statistics(model: Any, statistics: Iterable[Any]) -> None:
    """Raise ValueError if a trained `model` was loaded with an `obs_rms` that was never updated."""
    if not getattr(model, "num_timesteps", 0) or getattr(model, "_last_obs", None) is not None:
        return
    for obs_rms in filter(None, statistics):
        for block in obs_rms.values() if isinstance(obs_rms, dict) else [obs_rms]:
            if block.count < 1 and not np.any(block.mean):
                raise ValueError(
                    f"{type(model).__name__} was loaded with a normalization wrapper whose obs_rms "
                    f"is empty: {_REMEDY}, or assign the obs_rms of training to the wrapper"
                )


def _has_lost_vec_normalize(model: Any) -> bool:
    return (
        getattr(model, "_last_original_obs", None) is not None
        and not hasattr(model, "replay_buffer")  # off-policy algorithms always set it
        and model.get_vec_normalize_env() is None
    )


def _is_raw_observation(batch: Any, space: spaces.Space[Any] | None) -> bool:
    """Check invariants that every raw observation satisfies and that standardizing breaks."""
    if space == envs.make_daily_observation_space():
        return envs.is_valid_daily_summary(batch)
    if space == envs.make_weights_observation_space():
        return _is_raw_block("platform", batch, space)
    if isinstance(space, spaces.Dict):
        boxes = {name: box for name, box in space.items() if isinstance(box, spaces.Box)}
        return all(_is_raw_block(name, batch[name], box) for name, box in boxes.items())
    return True


def _is_raw_block(name: str, batch: Array, box: Any) -> bool:
    if batch.dtype != box.dtype or np.any((batch < box.low) | (batch > box.high)):
        return False
    if name == "platform":  # the time of day is a point on the unit circle
        sine, cosine = batch[..., PlatformFeature.hour_sin], batch[..., PlatformFeature.hour_cos]
        return np.allclose(np.hypot(2 * sine - 1, 2 * cosine - 1), 1, rtol=0, atol=1e-6)
    return name != "readers" or not np.any(batch[..., ReaderFeature.present] % 1)
