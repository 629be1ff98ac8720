"""Compiled scoring, so that many rounds can run without returning to Python.

Round by round from Python, `evaluate` takes 1.5 times as long at 1,000 users, and 2.7 at 100.
"""

import functools
from typing import Any

import numba
import numpy as np

from feedgym.engine.lowlevel.handles import make_caller
from feedgym.engine.lowlevel.indexing import TableType, as_table
from feedgym.engine.lowlevel.jit import Function, compile_callback, inlined, kernel
from feedgym.utils.array_types import Array

_CANDIDATES, _FLOATS = TableType(numba.float32, 2), TableType(numba.float64, 1)
_COLUMNS = TableType(numba.uint64, 1)
_SIGNATURE = numba.void(_CANDIDATES, _COLUMNS, _FLOATS, _FLOATS, _COLUMNS)
_call = make_caller(_SIGNATURE)


class Scorer:
    """`function(candidates, columns, parameters, scores, scratch)` scores a reader's candidates.

    `candidates` holds their features, of which it reads `columns`. `scores` and `scratch` have an
    entry for each candidate.
    """

    def __init__(self, function: Function, columns: Array, parameters: Any, padding: Any) -> None:
        self.function, self.columns, self.padding = function, columns, padding
        self.compiled = _compile_scorer(function).address, columns, np.array(parameters, np.float64)

    def __call__(self, features: Array, mask: Array) -> Array:
        """Return an observation's scores, in the type of `padding`, which fills masked entries."""
        features, scores = np.ascontiguousarray(features, np.float32), np.empty(mask.shape)
        scores.fill(self.padding)
        _write_scores(*self.compiled, features, mask, scores)
        return scores.astype(type(self.padding), copy=False)

    def __reduce__(self) -> Any:
        """Recompile when unpickled: an address is valid only within a process."""
        return Scorer, (self.function, *self.compiled[1:], self.padding)


@kernel
def _write_scores(
    address: int, columns: Array, values: Array, features: Array, mask: Array, scores: Array
) -> None:
    scratch = np.empty(mask.shape[1], np.uint64)
    score_rows((address, columns, values), features, mask, scores, scratch)


@functools.cache
def _compile_scorer(function: Function) -> Any:
    return compile_callback(function, _SIGNATURE)


@inlined
def score_rows(
    scorer: tuple[int, Array, Array], features: Array, mask: Array, scores: Array, scratch: Array
) -> None:
    """`scorer` is a Scorer's `compiled`. Padding is not modified."""
    address, columns, parameters = scorer[0], as_table(scorer[1]), as_table(scorer[2])
    for row in range(len(mask)):
        count = count_valid_candidates(as_table(mask)[row])
        if count:
            candidates, out = as_table(features)[row, :count], as_table(scores)[row]
            _call(address, (candidates, columns, parameters, out, as_table(scratch)))


@inlined
def count_valid_candidates(mask: Array) -> np.int32:
    """Return the number of true entries in `mask`. Valid candidates precede padding."""
    count = np.int32(0)
    for column in range(len(mask) if mask[0] else 0):
        count = np.int32(count + (mask[column] != 0))
    return count
