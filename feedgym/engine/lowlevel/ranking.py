"""Branchless top-k selection."""

import math

import numpy as np

from feedgym.engine.lowlevel import simd
from feedgym.engine.lowlevel.jit import inlined
from feedgym.engine.lowlevel.simd import LANES, broadcast, get_lane, select_greater, shift_lanes
from feedgym.utils.array_types import Array

ID_MASK = 2**31 - 1


@inlined
def pack_key(score: int, id_: int) -> int:
    """Return a key that sorts by the integer `score`, with ties to the higher `id_`."""
    return (score << 31) | id_


@inlined
def unpack_id(key: int) -> int:
    return key & ID_MASK


@inlined
def unpack_score(key: int) -> int:
    return key >> 31


@inlined
def select_top_keys(keys: Array, count: int, top: Array, size: int) -> int:
    """Write the `size` highest of the non-negative keys[:count] to `top`. Return how many.

    Both arrays need LANES entries of padding. Each block of LANES keys is sorted, then merged.
    """
    simd.store(keys, count, broadcast(np.int64(-1)))
    for start in range(0, count, LANES):
        block = simd.sort_lanes(simd.load(keys, start))
        for offset in range(0, min(start, size), LANES):
            higher, block = simd.merge_lanes(simd.load(top, offset), block)
            simd.store(top, offset, higher)
        if start < size:
            simd.store(top, start, block)
    return min(size, count)


@inlined
def select_top_columns(scores: Array, top: Array, columns: Array) -> int:
    """Select the len(top) highest scores above -inf, ties to the lower column. Return how many.

    The top LANES scores stay sorted in a vector. To insert a score, each lane keeps the larger of
    its value and the one that would shift into it. Longer rankings take a pass per LANES entries.
    """
    count, ceiling, last_column = 0, math.inf, -1
    for start in range(0, len(top), LANES):
        kept, indices = broadcast(-math.inf), broadcast(np.int32(0))
        for column in range(len(scores)):
            value = np.float64(scores[column])
            if start and (value > ceiling) | ((value == ceiling) & (column <= last_column)):
                continue
            score, before = broadcast(value), shift_lanes(kept, math.inf)
            new_index = broadcast(np.int32(column))
            incoming = select_greater(score, before, shift_lanes(indices, 0), new_index)
            indices = select_greater(score, kept, incoming, indices)
            incoming = select_greater(score, before, before, score)
            kept = select_greater(incoming, kept, incoming, kept)
        for index in range(min(LANES, len(top) - start)):
            top[start + index] = get_lane(kept, index)
            columns[start + index] = get_lane(indices, index)
            count += get_lane(kept, index) > -math.inf
        ceiling, last_column = get_lane(kept, LANES - 1), get_lane(indices, LANES - 1)
    return count
