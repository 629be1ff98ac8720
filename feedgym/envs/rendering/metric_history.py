"""The metrics of an episode over time."""

import operator
from collections.abc import Mapping

import numpy as np

from feedgym.utils.array_types import Array

MAX_POINTS = 1500


class MetricHistory:
    """Stores evenly spaced rounds and the latest one, so memory use is bounded."""

    def __init__(self, names: tuple[str, ...], rounds: int) -> None:
        self.names, self.rounds = names, rounds
        self.rows: list[tuple[float, ...]] = []  # the round, then each metric
        self._get_metrics = operator.itemgetter(*names)
        self._stride = -(-rounds // MAX_POINTS)

    def record(self, info: Mapping[str, float], completed_rounds: int) -> None:
        """Append the metrics in `info`. Round 0 clears the history."""
        if completed_rounds == 0:
            self.rows.clear()
        elif self.rows[-1][0] % self._stride:
            self.rows.pop()
        self.rows.append((completed_rounds, *self._get_metrics(info)))

    def to_columns(self) -> dict[str, Array]:
        return dict(zip(("round", *self.names), np.array(self.rows).T, strict=True))
