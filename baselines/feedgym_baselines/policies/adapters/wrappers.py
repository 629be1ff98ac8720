"""The wrappers between a Stable-Baselines3 model and the environment during training."""

import contextlib
import copy
import types
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.spaces import flatten_space

from feedgym.api.envs import FeedVisibilityEnv
from feedgym_baselines.policies.adapters import normalization

_PASSIVE_WRAPPERS = ("VecMonitor", "VecCheckNan", "VecVideoRecorder")


class TrainingWrappers:
    """Applies the observation and action transforms of training.

    Running statistics are frozen. A wrapper that cannot be replayed is rejected.
    """

    def __init__(self, model: Any) -> None:
        self._name = type(model).__name__
        statistics = []  # each wrapper's `obs_rms`, or None
        self._observation_transforms: list[Callable[[Any], Any]] = []  # outermost first
        self._action_transforms: list[Callable[[Any], Any]] = []
        # The unwrapped spaces and, if the model still has its environment, its settings.
        self.observation_space = getattr(model, "observation_space", None)
        self.action_space = getattr(model, "action_space", None)
        self.settings: dict[str, Any] = {}
        vec_env: Any = model.get_env() if hasattr(model, "get_env") else None
        while hasattr(vec_env, "venv"):
            self._add_vector_wrapper(vec_env)
            statistics.append(vars(vec_env).get("obs_rms"))
            vec_env = vec_env.venv
        env = _get_first_env(vec_env)
        while isinstance(env, gymnasium.Wrapper):
            self._add_wrapper(env)
            statistics.append(vars(env).get("obs_rms"))
            env = env.env
        if isinstance(env, FeedVisibilityEnv):
            self.observation_space, self.action_space = env.observation_space, env.action_space
            self.settings = {"features": env.feature_names, "identities": env.settings.identities}
        normalization.validate_statistics(model, statistics)
        if not self._observation_transforms:
            normalization.validate_raw_inputs(model, self.observation_space)

    def transform_observation(self, obs: Any) -> Any:
        for transform in reversed(self._observation_transforms):
            obs = transform(obs)
        return obs

    def transform_action(self, action: Any) -> Any:
        for transform in self._action_transforms:
            action = transform(action)
        return action

    def _add_vector_wrapper(self, wrapper: Any) -> None:
        if hasattr(wrapper, "normalize_obs"):
            if wrapper.norm_obs:  # copying a VecNormalize omits its environments
                self._observation_transforms.append(copy.deepcopy(wrapper).normalize_obs)
        elif not any(cls.__name__ in _PASSIVE_WRAPPERS for cls in type(wrapper).__mro__):
            raise self._create_wrapper_error(wrapper)

    def _add_wrapper(self, wrapper: gymnasium.Wrapper[Any, Any, Any, Any]) -> None:
        cls, inner = type(wrapper), wrapper.env
        spaces = {"observation_space": inner.observation_space, "action_space": inner.action_space}
        if isinstance(wrapper, gymnasium.ObservationWrapper | gymnasium.ActionWrapper):
            if cls.step not in (gymnasium.ObservationWrapper.step, gymnasium.ActionWrapper.step):
                raise self._create_wrapper_error(wrapper)  # it is stateful
            detached: Any = copy.copy(wrapper)
            detached.env = types.SimpleNamespace(**spaces)
            if hasattr(detached, "update_running_mean"):
                detached.update_running_mean = False
            if isinstance(wrapper, gymnasium.ObservationWrapper):
                self._observation_transforms.append(detached.observation)
            else:
                self._action_transforms.append(detached.action)
        elif wrapper.observation_space != inner.observation_space or wrapper.action_space not in (
            inner.action_space,
            flatten_space(inner.action_space),  # the environments accept a flattened action
        ):
            raise self._create_wrapper_error(wrapper)

    def _create_wrapper_error(self, wrapper: Any) -> ValueError:
        return ValueError(
            f"{self._name} was trained through {type(wrapper).__name__}, which cannot be replayed "
            "here: run it in a step loop over the wrapped environment"
        )


def _get_first_env(vec_env: Any) -> Any:
    """Return it with its wrappers, even from a subprocess, or None if it is missing or closed."""
    with contextlib.suppress(AttributeError, OSError, EOFError):
        return vec_env.get_attr("step", 0)[0].__self__
    return None
