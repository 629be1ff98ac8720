"""The optimizer of `SearchLearner`: CMA-ES over a formula's parameters, and its history."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from cmaes import CMA

from feedgym.api.utils import Array
from feedgym_training.rankers.formula import WEIGHT_ROWS, Constants, FormulaRanker


class SearchState:
    """The complete search state. A formula's parameters are `start + steps * point`.

    The keys of `arrays` are part of the checkpoint format. CMA-ES itself is not stored: it is
    rebuilt by replaying `points` and `returns`.
    """

    def __init__(self, feature_names: Sequence[str], population: int, spread: float) -> None:
        self.feature_names, self.population, self.spread = tuple(feature_names), population, spread
        size = len(Constants._fields) + len(WEIGHT_ROWS) * len(feature_names)
        arrays = {"logged": np.zeros(1, np.int64)}  # the number of episodes of logged feedback
        shapes: Any = {"response": 2 + len(feature_names), "start": size, "steps": size}
        shapes |= {"points": (0, 0), "returns": 0}
        self.restore_arrays(arrays | {name: np.zeros(shape) for name, shape in shapes.items()})

    def restore_arrays(self, arrays: Mapping[str, Array]) -> None:
        self.arrays = dict(arrays)
        dimension = np.count_nonzero(arrays["steps"])
        self._means = [np.zeros(dimension)]
        if dimension:
            self._strategy = CMA(np.zeros(dimension), self.spread, population_size=self.population)
        self._apply_complete_generations()

    def sample_point(self, seed: int) -> Array:
        self._strategy.reseed_rng(seed)
        return self._strategy.ask()

    def record_return(self, point: Array, episode_return: float) -> None:
        self.arrays = self.arrays | {
            "points": np.vstack([self.arrays["points"], point]),
            "returns": np.append(self.arrays["returns"], episode_return),
        }
        self._apply_complete_generations()

    def build_ranker(self, point: Array) -> FormulaRanker:
        parameters, steps = self.arrays["start"].copy(), self.arrays["steps"]
        parameters[steps != 0] += steps[steps != 0] * point
        constants, weights = np.split(parameters.astype(np.float32), [len(Constants._fields)])
        return FormulaRanker(weights.reshape(len(WEIGHT_ROWS), -1), constants, self.feature_names)

    def build_mean_ranker(self) -> FormulaRanker:
        """Average the last quarter of the strategy's means, because each of them is noisy."""
        return self.build_ranker(np.mean(self._means[3 * len(self._means) // 4 :], axis=0))

    def state_dict(self) -> dict[str, Any]:
        """Return a copy in the types that `torch.load(weights_only=True)` reads."""
        tensors = {name: torch.tensor(array) for name, array in self.arrays.items()}
        return tensors | self._get_configuration()

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> None:
        """Restore a complete `state_dict`. A partial one is invalid, so `strict` is ignored.

        A mismatch raises RuntimeError, as in torch: SB3's `load` treats any ValueError as DQN's.
        """
        configuration = self._get_configuration()
        if keys := (self.arrays | configuration).keys() ^ state_dict.keys():
            raise RuntimeError(f"the search state has missing or unexpected keys: {sorted(keys)}")
        for name, value in configuration.items():
            if state_dict[name] != value:
                raise RuntimeError(
                    f"the search state has {name}={state_dict[name]}, and this model has "
                    f"{name}={value}: construct the model with the stored value"
                )
        arrays = {name: state_dict[name].numpy(force=True).copy() for name in self.arrays}
        self.restore_arrays(arrays)

    def _get_configuration(self) -> dict[str, Any]:
        """Return the values that are required to interpret `arrays`."""
        names, population = list(map(str, self.feature_names)), int(self.population)
        return {"feature_names": names, "population": population, "spread": float(self.spread)}

    def _apply_complete_generations(self) -> None:
        points, returns, size = self.arrays["points"], self.arrays["returns"], self.population
        for first in range((len(self._means) - 1) * size, len(returns) - size + 1, size):
            generation = slice(first, first + size)
            self._strategy.tell(list(zip(points[generation], -returns[generation], strict=True)))
            self._means.append(self._strategy.mean.copy())
