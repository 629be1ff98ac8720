"""Find the parameter values at which noisy, simulated errors are near zero.

CMA-ES finds the region. It only ranks points, so it would need many more runs to average out the
noise. The last steps therefore use the errors themselves: they solve a linear model of them.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from cmaes import CMA
from scipy.optimize import lsq_linear

from feedgym.api.utils import Array

Parameters = dict[str, float]
# From (problem, values) pairs to each one's errors, from a run with a new seed. NaN is undefined.
ErrorFunction = Callable[[list[tuple[int, Parameters]]], list[Array]]

BATCH_SIZE = 12  # runs per problem and iteration
_INITIAL_SIGMA = 0.16  # as a fraction of each parameter's range
_MAX_STEP = 0.15
_DAMPING = 3.0  # keeps a parameter fixed if the errors are insensitive to it
_UNDEFINED_ERROR = 3.0
_SCALES: dict[str, tuple[Callable[[float], float], Callable[[float], float]]] = {
    "linear": (float, float),
    "log": (math.log, math.exp),
    # The effect of a standard deviation is quadratic near 0, and linear once it dominates.
    "sd": (lambda x: math.hypot(x, 0.5), lambda y: math.sqrt(max(y * y - 0.25, 0.0))),
}


class ParameterRange(NamedTuple):
    low: float
    start: float
    high: float
    scale: str = "linear"  # the scale on which its effect is most linear

    def denormalize(self, position: float) -> float:
        """Return the parameter value at `position`, which is from 0 (`low`) to 1 (`high`)."""
        forward, inverse = _SCALES[self.scale]
        return inverse(forward(self.low) + (forward(self.high) - forward(self.low)) * position)

    def normalize_start(self) -> float:
        low, start, high = map(_SCALES[self.scale][0], (self.low, self.start, self.high))
        return min(max((start - low) / (high - low), 0.02), 0.98)


class _Problem:
    """The state of one search. Points lie in the unit cube, with an axis per parameter."""

    def __init__(self, ranges: Mapping[str, ParameterRange], seed: int) -> None:
        self.ranges = ranges
        self.best = np.array([bounds.normalize_start() for bounds in ranges.values()])
        bounds = np.tile([0.0, 1.0], (len(ranges), 1))
        self.optimizer = CMA(
            self.best, _INITIAL_SIGMA, bounds, seed=seed, population_size=BATCH_SIZE
        )
        self.points: list[Array] = []
        self.errors: list[Array] = []

    def get_parameters(self, point: Array) -> Parameters:
        pairs = zip(self.ranges.items(), point.tolist(), strict=True)
        return {name: bounds.denormalize(position) for (name, bounds), position in pairs}

    def sample_population(self) -> list[Array]:
        return [self.optimizer.ask() for _ in range(BATCH_SIZE)]

    def sample_antithetic(self, rng: np.random.Generator) -> list[Array]:
        """Return pairs around `best`, which estimate both its errors and their gradient."""
        offsets = rng.normal(0, _INITIAL_SIGMA / 4, (BATCH_SIZE // 2, len(self.best)))
        return list((self.best + np.vstack([offsets, -offsets])).clip(0, 1))

    def update_distribution(self, points: list[Array], errors: list[Array]) -> None:
        self.optimizer.tell(list(zip(points, map(compute_loss, errors), strict=True)))
        self.best = self.optimizer.mean

    def apply_least_squares_step(self) -> None:
        """Move `best` to the minimum of a locally weighted linear model of the errors."""
        offsets, errors = np.array(self.points) - self.best, np.array(self.errors)
        distances = np.linalg.norm(offsets, axis=1)
        weights = 1 / (1 + (3 * distances / np.median(distances)) ** 2)
        design = np.column_stack([np.ones(len(offsets)), offsets]) * weights[:, None]
        coefficients = [np.zeros(len(self.best) + 1)]
        for error in errors.T:
            if (rows := np.isfinite(error)).sum() > 2 * len(self.best):
                coefficients.append(np.linalg.lstsq(design[rows], (error * weights)[rows])[0])
        intercepts, slopes = np.array(coefficients)[:, 0], np.array(coefficients)[:, 1:]
        step_bounds = np.maximum(-self.best, -_MAX_STEP), np.minimum(1 - self.best, _MAX_STEP)
        system = np.vstack([slopes, _DAMPING * np.eye(len(self.best))])
        targets = np.concatenate([-intercepts, np.zeros(len(self.best))])
        self.best = (self.best + lsq_linear(system, targets, step_bounds).x).clip(0, 1)


def compute_loss(errors: Array) -> float:
    return float(np.sum(np.nan_to_num(errors, nan=_UNDEFINED_ERROR) ** 2))


def fit_parameters(
    problems: Sequence[Mapping[str, ParameterRange]],
    compute_errors: ErrorFunction,
    generations: int,
    steps: int,
    seed: int,
) -> list[Parameters]:
    """Return each problem's best parameters. Problems run in lockstep, for parallelism."""
    states, rng = [_Problem(ranges, seed) for ranges in problems], np.random.default_rng(seed)
    for iteration in range(generations + steps):
        is_cma = iteration < generations
        batches = [s.sample_population() if is_cma else s.sample_antithetic(rng) for s in states]
        queries = [(i, s.get_parameters(p)) for i, s in enumerate(states) for p in batches[i]]
        results = iter(compute_errors(queries))
        for state, points in zip(states, batches, strict=True):
            errors = [next(results) for _ in points]
            state.points += points
            state.errors += errors
            if is_cma:
                state.update_distribution(points, errors)
            if iteration >= generations - 1:
                state.apply_least_squares_step()
    return [state.get_parameters(state.best) for state in states]
