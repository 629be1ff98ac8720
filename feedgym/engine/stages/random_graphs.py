"""Random graphs, with optional homophily. NetworkX needs minutes for a million users.

Edges are consecutive pairs in the flat array `ends`. An edge across groups is accepted with
probability 1 - homophily.
"""

import math

import numpy as np

from feedgym.engine.lowlevel.jit import inlined, kernel
from feedgym.engine.lowlevel.rng import Stream, draw_integer, draw_uniform
from feedgym.utils.array_types import Array


@inlined
def _is_accepted(groups: Array, a: int, b: int, homophily: float, key: int, attempt: int) -> bool:
    is_across = homophily > 0 and groups[a] != groups[b]
    return not is_across or draw_uniform(key, Stream.HOMOPHILY, attempt) >= homophily


@kernel
def generate_barabasi_albert(
    groups: Array, m: int, homophily: float, key: int, ends: Array
) -> None:
    """Fill `ends` with m × (users - m) edges: a star, then m edges for each further user."""
    for leaf in range(m):
        ends[2 * leaf], ends[2 * leaf + 1] = 0, leaf + 1
    last_linked, count, attempt = np.zeros(len(groups), np.int32), 2 * m, 0
    for user in range(m + 1, len(groups)):
        existing = count
        while count < existing + 2 * m:
            attempt += 1
            other = ends[draw_integer(key, Stream.GRAPH, attempt, existing)]  # by degree
            accepted = _is_accepted(groups, user, other, homophily, key, attempt)
            if accepted and last_linked[other] != user:
                ends[count], ends[count + 1], last_linked[other] = user, other, user
                count += 2


@kernel
def generate_erdos_renyi(groups: Array, p: float, homophily: float, key: int, ends: Array) -> int:
    """Fill as much of `ends` as fits, and return the required length.

    Skips from one edge to the next by geometric draws (Batagelj and Brandes, 2005).
    """
    user, other, count, attempt = 1, -1, 0, 0
    while p > 0:
        attempt += 1
        gap = math.log(1.0 - draw_uniform(key, Stream.GRAPH, attempt)) / math.log1p(-p)
        other += 1 + int(min(gap, 2.0**60))
        while other >= user and user < len(groups):
            user, other = user + 1, other - user
        if user >= len(groups):
            break
        if _is_accepted(groups, user, other, homophily, key, attempt):
            if count < len(ends):
                ends[count], ends[count + 1] = user, other
            count += 2
    return count


@kernel
def fill_follows(ends: Array, mutual: bool, cursors: Array, follows: Array) -> None:
    """Write each user's followees from that user's cursor on."""
    for index in range(0, len(ends), 1 if mutual else 2):
        follower = ends[index]
        follows[cursors[follower]] = ends[index ^ 1]
        cursors[follower] += 1


@kernel
def shuffle_array(values: Array, key: int) -> None:
    for index in range(1, len(values)):
        other = draw_integer(key, Stream.GROUPS, index, index + 1)
        values[index], values[other] = values[other], values[index]


@kernel
def generate_directed_follows(
    groups: Array, counts: Array, homophily: float, key: int, ends: Array
) -> None:
    """Fill `ends`, giving each user counts[user] distinct followers, sampled uniformly."""
    last_followed, count, attempt = np.full(len(groups), -1, np.int32), 0, 0
    for user in range(len(groups)):
        last_followed[user], stop = user, count + 2 * counts[user]
        while count < stop:
            attempt += 1
            other = draw_integer(key, Stream.GRAPH, attempt, len(groups))
            accepted = _is_accepted(groups, user, other, homophily, key, attempt)
            if accepted and last_followed[other] != user:
                ends[count], ends[count + 1], last_followed[other] = other, user, user
                count += 2
