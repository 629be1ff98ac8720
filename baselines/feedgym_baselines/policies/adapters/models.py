"""Trained models as policies, run with the view and the wrappers of their training."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Space

from feedgym import Scenario, make_scenario
from feedgym.api import envs
from feedgym.api.simulation import Observation, to_numeric_action
from feedgym.api.utils import Array
from feedgym_baselines.policies.adapters.predictors import BatchPredictor, Predictor, make_predictor
from feedgym_baselines.policies.adapters.wrappers import TrainingWrappers
from feedgym_baselines.policies.base import Policy


def make_model_policy(model: Any) -> Policy:
    """Return `model` as a policy for the view that its spaces identify."""
    predictor = make_predictor(model)
    wrappers = TrainingWrappers(predictor if isinstance(predictor, BatchPredictor) else model)
    inputs, outputs = wrappers.observation_space, wrappers.action_space
    is_unit_box = not isinstance(outputs, Space) or outputs == Box(-1, 1, outputs.shape or ())
    if (inputs, outputs) == (envs.make_daily_observation_space(), envs.make_daily_action_space()):
        return _DailyModel(predictor, wrappers)
    if is_unit_box and inputs == envs.make_weights_observation_space():
        return _WeightsModel(predictor, wrappers)
    if is_unit_box and (inputs is None or isinstance(inputs, Dict)):
        return _FullModel(predictor, wrappers)
    raise ValueError(
        f"{predictor.model_name} has observation_space={inputs} and action_space={outputs}, which "
        "match no view of the platform; if it was trained through wrappers such as "
        "NormalizeObservation, load it with its environment, as in PPO.load(path, env=env)"
    )


class _Model(Policy):
    _has_propensities = False

    def __init__(self, predictor: Predictor, wrappers: TrainingWrappers) -> None:
        self._predictor, self._wrappers = predictor, wrappers
        self.reset(0)

    @property
    def name(self) -> str:
        return self._predictor.model_name

    def reset(self, seed: int) -> None:
        self._predictor.reset_state()

    def _predict_action(self, obs: Any) -> Array:
        action = self._predictor.predict_action(self._wrappers.transform_observation(obs))
        return np.asarray(self._wrappers.transform_action(action))


class _AllFeaturesModel(_Model):
    def _adapt_scenario(self, scenario: Scenario, trim: bool = True) -> Scenario:
        current = {"features": scenario.feature_names, "identities": scenario.settings.identities}
        changes = {k: v for k, v in self._wrappers.settings.items() if v != current[k]}
        return super()._adapt_scenario(make_scenario(scenario, **changes), trim)


class _FullModel(_AllFeaturesModel):
    """A trained model that scores every candidate."""

    def score(self, obs: Observation) -> Array:
        if (space := self._wrappers.observation_space) is not None:
            for name, box in space.items():
                if name not in obs or obs[name].shape != box.shape:
                    actual = obs[name].shape if name in obs else "none"
                    raise ValueError(
                        f"{self.name} was trained on a block {name!r} of shape {box.shape}, and "
                        f"these settings give {actual}: pass the settings of its training"
                    )
            obs = {name: obs[name] for name in space}
        return to_numeric_action(self._predict_action(obs), obs["mask"].shape)


class _WeightsModel(_AllFeaturesModel):
    """A trained model that sets a weight for each feature, every round."""

    def score(self, obs: Observation) -> Array:
        weights = self._predict_action(envs.get_platform_summary(obs))
        return envs.compute_weighted_scores(obs, weights)


class _DailyModel(_Model, pointwise=True):
    """A trained model that reweights the ranking by estimated relevance once per day."""

    features = envs.DAILY_FEATURES

    def reset(self, seed: int) -> None:
        super().reset(seed)
        self._controller = envs.DailyController()

    def score(self, obs: Observation) -> Array:
        if (summary := self._controller.observe(obs)) is not None:
            self._controller.set_action(self._predict_action(summary))
        return self._controller.compute_scores(obs)
