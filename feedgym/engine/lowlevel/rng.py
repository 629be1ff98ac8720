"""Counter-based random numbers, keyed by seed, stream and index.

A draw is a hash of those three, so no draw shifts another and there is no state to copy.
"""

import math
import zlib
from enum import IntEnum

import numpy as np

from feedgym.engine.lowlevel.jit import inlined


class Stream(IntEnum):
    """The built-in streams. Results depend on these values. New code calls `make_stream`."""

    GRAPH = 1
    GROUPS = 2
    ACTIVITY = 3
    INTERESTS = 4
    QUALITY = 5
    ROUND = 6
    ORDER = 7
    SESSION = 8
    INTENT = 9
    TOPIC = 10
    RANDOM_ITEMS = 11
    UNDEREXPOSED_ITEMS = 12
    SKIP = 13
    EXAMINE = 14
    APPEAL = 15
    SELECTION = 16
    INTERACTION = 17
    SHARE = 18
    EDGE = 19
    PRESENCE = 20
    MOTIVATION = 21
    HOMOPHILY = 22


def make_stream(name: str) -> int:
    """Return an independent stream for `name`. Results depend on the name."""
    return zlib.crc32(name.encode()) << 31  # above the index bits of `derive_key`


@inlined
def derive_key(key: int, stream: int, index: int) -> int:
    """Return 64 random bits, by the SplitMix64 mixer (Steele, Lea and Flood, 2014)."""
    counter = np.uint64((np.int64(index) << 8) + stream)
    bits = np.uint64(key) + counter * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@inlined
def draw_uniform(key: int, stream: int, index: int) -> float:
    return (derive_key(key, stream, index) & (2**53 - 1)) * 2.0**-53


@inlined
def draw_integer(key: int, stream: int, index: int, count: int) -> int:
    return int(draw_uniform(key, stream, index) * count)


@inlined
def draw_normal(key: int, stream: int) -> float:
    radius = math.sqrt(-2.0 * math.log(1.0 - draw_uniform(key, stream, 0)))
    return radius * math.cos(2.0 * math.pi * draw_uniform(key, stream, 1))
