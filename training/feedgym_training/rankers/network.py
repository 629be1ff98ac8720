"""The ranker that `RankerPolicy` trains: a small multilayer perceptron, in NumPy."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedgym import ALL_FEATURES, FEATURES, feature_names, unsquash
from feedgym.api.simulation import Observation, PlatformFeature, get_feature_column
from feedgym.api.utils import Array
from feedgym_training.rankers.assignment import CURVES
from feedgym_training.rankers.base import LearnedRanker, count_readers

Layer = tuple[Array, Array]  # weights (inputs, outputs) and biases
DERIVED_FEATURES = ("mean_exposure", "relative_surplus", "surplus")
SURPLUS_SCALE = 30.0  # in impressions above the mean over creators


class NetworkRanker(LearnedRanker, pointwise=True):
    """The first layer has a row for each of `trained_on`, then for each of `DERIVED_FEATURES`."""

    def __init__(self, layers: Sequence[Layer], trained_on: Sequence[str], **options: Any) -> None:
        super().__init__(trained_on, **options)
        self.layers = list(layers)
        if set(trained_on) & set(ALL_FEATURES) - set(FEATURES):  # observed only on request
            self.features = tuple(dict.fromkeys([*trained_on, "exposure"]))

    def get_arrays(self) -> dict[str, Array]:
        return {
            f"{part}.{index}": array
            for index, layer in enumerate(self.layers)
            for part, array in zip(("weights", "biases"), layer, strict=True)
        }

    def has_consistent_shapes(self) -> bool:
        widths = [
            len(self.trained_on) + len(DERIVED_FEATURES),
            *(biases.size for _, biases in self.layers),
        ]
        shapes = [(weights.shape, biases.shape) for weights, biases in self.layers]
        expected_shapes = [(pair, pair[1:]) for pair in itertools.pairwise(widths)]
        return bool(shapes) and shapes == expected_shapes and widths[-1] == len(CURVES)

    def compute_outputs(self, obs: Observation) -> Array:
        rows = obs["features"][: count_readers(obs)]
        for column, name in enumerate(feature_names(obs)):
            if name not in self.trained_on and rows[..., column].any():
                message = f"the ranker {self.name!r} was not trained on the feature"
                warnings.warn(f"{message} {name!r}, and ignores it", stacklevel=1)
        return self.apply_network(build_network_inputs(obs, self.trained_on, rows, obs["platform"]))

    def apply_network(self, inputs: Array) -> Array:
        values = inputs @ self.layers[0][0]
        values += self.layers[0][1]
        for weights, biases in self.layers[1:]:
            values = np.maximum(values, 0, out=values) @ weights
            values += biases
        return values


def build_network_inputs(
    obs: Mapping[str, Array], names: Sequence[str], rows: Array, platform: Array
) -> Array:
    """Return the features `names`, then `DERIVED_FEATURES`. `platform` is per row or shared.

    Near equality the exposure feature has little variance, so the surpluses amplify that range.
    """
    inputs = np.empty((*rows.shape[:-1], len(names) + len(DERIVED_FEATURES)), np.float32)
    inputs[..., : len(names)] = rows[..., [get_feature_column(obs, name) for name in names]]
    mean = platform[..., PlatformFeature.mean_exposure, None]
    exposure = rows[..., get_feature_column(obs, "exposure")]
    surplus = (2 * exposure - 1) / np.maximum(1 - exposure, 1e-6)
    impressions = unsquash(mean, "mean_exposure").astype(np.float32)
    inputs[..., -3] = mean
    inputs[..., -2] = np.tanh(3 * surplus)
    inputs[..., -1] = np.tanh(surplus * (impressions / SURPLUS_SCALE))
    return inputs
