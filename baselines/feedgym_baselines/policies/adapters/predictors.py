"""The calling conventions of a trained model's `predict` method."""

import inspect
from typing import Any

import numpy as np
from gymnasium import spaces

from feedgym.api.envs import make_daily_observation_space, make_weights_observation_space

_REMEDY = (
    "Pass a function that takes one observation of FeedVisibility-v0, calls the model and returns "
    "a score for each candidate"
)


class Predictor:
    """Maps one observation to one action."""

    def __init__(self, model: Any) -> None:
        self.model_name, self._model = type(model).__name__, model

    def reset_state(self) -> None:
        """Start an episode."""

    def predict_action(self, obs: Any) -> Any:
        raise NotImplementedError


class StableBaselinesPredictor(Predictor):
    """For `predict(obs, deterministic=True)`, which returns `(action, state)` or the action."""

    def __init__(self, model: Any, is_recurrent: bool) -> None:
        super().__init__(model)
        # SB3's own predict only calls the network, which is copied without buffers or environments.
        if getattr(model.predict, "__module__", "").startswith("stable_baselines3."):
            self._model = getattr(model, "policy", model)
        self._is_recurrent = is_recurrent
        self.reset_state()

    def reset_state(self) -> None:
        self._state, self._is_first_step = None, True

    def predict_action(self, obs: Any) -> Any:
        history = {"state": self._state, "episode_start": np.array([self._is_first_step])}
        options = history if self._is_recurrent else {}
        result = self._model.predict(obs, deterministic=True, **options)
        action, self._state = result[:2] if isinstance(result, tuple) else (result, None)
        self._is_first_step = False
        return action


class BatchPredictor(Predictor):
    """For d3rlpy's `predict(batch)`. The model's `observation_shape` identifies the view."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        view_spaces = make_daily_observation_space(), make_weights_observation_space()
        views = {space.shape: space for space in view_spaces}
        shape = model.observation_shape
        if shape is None:
            raise ValueError(f"{self.model_name} has observation_shape=None: fit it first")
        if tuple(shape) not in views:
            raise ValueError(
                f"{self.model_name} has observation_shape={shape}, and the daily and weights views "
                f"have {' and '.join(map(str, views))}. {_REMEDY}"
            )
        self.observation_space = views[tuple(shape)]
        self.action_space = spaces.Box(-1.0, 1.0, (model.action_size,), np.float32)

    def predict_action(self, obs: Any) -> Any:
        expected_shape = (1, *self.action_space.shape)
        problem = f"{self.model_name}.predict does not map a batch of observations to actions"
        try:
            actions = self._model.predict(obs[None])
        except (AttributeError, TypeError) as error:  # sequence models take another input type
            raise ValueError(f"{problem}: {error}. {_REMEDY}") from error
        if np.shape(actions) != expected_shape:
            raise ValueError(
                f"{problem}: it returned shape {np.shape(actions)}, and a continuous-action model "
                f"returns {expected_shape}"
            )
        return actions[0]


def make_predictor(model: Any) -> Predictor:
    """Select the convention by the signature of `model.predict`, or raise ValueError."""
    if isinstance(model, type):
        raise ValueError(f"{model.__name__} is a class: pass a trained instance of it")
    name = type(model).__name__
    if not callable(model.predict):
        raise ValueError(f"{name}.predict is not callable. {_REMEDY}")
    signature = inspect.signature(model.predict)
    is_recurrent = "episode_start" in signature.parameters
    history_keywords = ("state", "episode_start") if is_recurrent else ()
    if _accepts_call(signature, "deterministic", *history_keywords):
        return StableBaselinesPredictor(model, is_recurrent)
    declares_shapes = hasattr(model, "observation_shape") and hasattr(model, "action_size")
    if declares_shapes and _accepts_call(signature):
        return BatchPredictor(model)
    raise ValueError(
        f"{name}.predict({', '.join(signature.parameters)}) is neither Stable-Baselines3's "
        "predict(obs, deterministic=True) nor d3rlpy's predict(batch) on a model with "
        f"observation_shape and action_size. {_REMEDY}"
    )


def _accepts_call(signature: inspect.Signature, *keywords: str) -> bool:
    """Return whether `signature` binds one positional argument and `keywords`."""
    try:
        signature.bind(None, **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True
