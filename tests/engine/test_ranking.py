"""The two top-k selections match `sorted`, at lengths around multiples of the SIMD width."""

import math

import numba
import numpy as np
import pytest

from feedgym.engine.lowlevel.ranking import select_top_columns, select_top_keys
from feedgym.engine.lowlevel.simd import LANES

LENGTHS = (0, 1, 2, 10, 15, 16, 17, 31, 32, 33, 48, 49, 100, 257)


@numba.njit
def rank_keys(keys, count, size):
    top = np.empty(size + LANES, np.int64)
    return top[: select_top_keys(keys, count, top, size)]


@numba.njit
def rank_columns(scores, size):
    columns = np.empty(size, np.int64)
    return columns[: select_top_columns(scores, np.empty(size), columns)]


@pytest.mark.slow
@pytest.mark.parametrize("key_limit", [3, 2**62])
def test_top_keys_equal_the_prefix_of_a_descending_sort(key_limit):
    rng = np.random.default_rng(0)
    for count in LENGTHS:
        for size in LENGTHS:
            keys = rng.integers(0, key_limit, count + LANES)
            expected = sorted(keys[:count].tolist(), reverse=True)[:size]
            assert rank_keys(keys, count, size).tolist() == expected, (count, size)


def test_adjacent_keys_keep_their_order_at_any_magnitude():
    keys = [max(0, 2**power - offset) for power in (0, 31, 52, 53, 54, 62) for offset in (0, 1, 2)]
    padded = np.array([*keys, *[0] * LANES])
    assert rank_keys(padded, len(keys), len(keys)).tolist() == sorted(keys, reverse=True)


@pytest.mark.slow
def test_top_columns_break_ties_by_lower_index_and_exclude_negative_infinity():
    rng = np.random.default_rng(1)
    values = [-math.inf, -1.0, -0.0, 0.0, 1.0, math.nextafter(1.0, 2.0), *rng.normal(size=9)]
    for count in LENGTHS:
        for size in LENGTHS[1:]:
            scores = rng.choice(values, count)
            eligible = [column for column in range(count) if scores[column] > -math.inf]
            expected = sorted(eligible, key=(-scores).item)[:size]
            assert rank_columns(scores, size).tolist() == expected, (count, size)
